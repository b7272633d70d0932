package fetch

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
)

// login is one way to sign in to a registry.
type login struct {
	auth authn.Authenticator
	// refusal says what to do if the registry refuses it.
	refusal error
}

// logins yields at least one login or an error, in the order in which to try them. The AWS identity is looked for only when its turn comes.
func (o Options) logins(ctx context.Context, repository name.Repository) iter.Seq2[login, error] {
	registry := repository.RegistryStr()
	return func(yield func(login, error) bool) {
		stored, err := storedCredentials(ctx, repository)
		if err != nil {
			yield(login{}, err)
			return
		}
		refusal := fmt.Errorf("the registry refuses the credentials for %s, or has no such repository; check the password, and the repository's name", registry)
		for _, auth := range stored {
			if !yield(login{auth, refusal}, nil) {
				return
			}
		}
		if region := ecrRegion(registry); region != "" {
			identity, err := o.ecrLogin(ctx, region)
			if len(stored) > 0 && err != nil {
				err = fmt.Errorf("%w. Besides, %w", refusal, err)
			}
			yield(identity, err)
		} else if len(stored) == 0 {
			yield(login{authn.Anonymous, fmt.Errorf("the registry needs credentials, and none were found for %s; "+
				"give a pull Secret with an entry for that host, or log in with docker or oras", registry)}, nil)
		}
	}
}

// storedCredentials reads the pull Secret if there is one, and otherwise the configuration of Docker or Podman.
func storedCredentials(ctx context.Context, repository name.Repository) ([]authn.Authenticator, error) {
	if file := os.Getenv(PullSecretVariable); file != "" {
		return readPullSecret(file, repository)
	}
	auth, err := authn.Resolve(ctx, authn.DefaultKeychain, repository)
	if err != nil {
		// The error of a malformed file could quote a password.
		return nil, errors.New("the credentials for the registry cannot be read; check the Docker configuration and its credential helper")
	}
	if auth == authn.Anonymous {
		return nil, nil
	}
	return []authn.Authenticator{auth}, nil
}
