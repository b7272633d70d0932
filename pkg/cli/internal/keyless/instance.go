package keyless

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	trustroot "github.com/sigstore/protobuf-specs/gen/pb-go/trustroot/v1"
	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/sign"
	"github.com/sigstore/sigstore-go/pkg/tuf"
)

const (
	requestTimeout = 30 * time.Second
	retries        = 2
)

// Instance is a Sigstore: where its services are, and their keys.
type Instance struct {
	Config *root.SigningConfig
	Root   *root.TrustedRoot
}

// ParseConfig reads a signing_config.json. Where that does not say how many of its logs or timestamp authorities to use, one is enough.
func ParseConfig(data []byte) (*root.SigningConfig, error) {
	config, err := root.NewSigningConfigProtobuf(data)
	if err != nil {
		return nil, err
	}
	anyOne := &trustroot.ServiceConfiguration{Selector: trustroot.ServiceSelector_ANY}
	config.RekorTlogConfig, config.TsaConfig = cmp.Or(config.GetRekorTlogConfig(), anyOne), cmp.Or(config.GetTsaConfig(), anyOne)
	return root.NewSigningConfigFromProtobuf(config)
}

// PublicInstance asks Sigstore's TUF repository for the public instance.
func PublicInstance() (instance Instance, err error) {
	client, err := tuf.New(tuf.DefaultOptions().WithDisableLocalCache())
	if err == nil {
		instance.Config, err = root.GetSigningConfig(client)
	}
	if err == nil {
		instance.Root, err = root.GetTrustedRoot(client)
	}
	if err != nil {
		return instance, fmt.Errorf("finding the public Sigstore's services: %w; for a private one, give --signing-config and --trusted-root", err)
	}
	return instance, nil
}

// services chooses the certificate authority, and the witnesses of the signature's time.
func (i Instance) services(now time.Time) (opts sign.BundleOptions, _ error) {
	fulcio, err := root.SelectService(i.Config.FulcioCertificateAuthorityURLs(), sign.FulcioAPIVersions, now)
	if err != nil {
		return opts, fmt.Errorf("the signing config has no certificate authority to use: %w", err)
	}
	opts.CertificateProvider = sign.NewFulcio(&sign.FulcioOptions{BaseURL: fulcio.URL, Timeout: requestTimeout, Retries: retries})
	selectAny := func(listed []root.Service, config func() root.ServiceConfiguration, versions []uint32) ([]root.Service, error) {
		if len(listed) == 0 {
			return nil, nil
		}
		return root.SelectServices(listed, config(), versions, now)
	}
	clocks, clocksErr := selectAny(i.Config.TimestampAuthorityURLs(), i.Config.TimestampAuthorityURLsConfig, sign.TimestampAuthorityAPIVersions)
	logs, logsErr := selectAny(i.Config.RekorLogURLs(), i.Config.RekorLogURLsConfig, sign.RekorAPIVersions)
	switch {
	case clocksErr != nil || logsErr != nil:
		return opts, fmt.Errorf("the signing config has a log or a timestamp authority that cannot be used: %w", errors.Join(clocksErr, logsErr))
	case len(logs) == 0 && len(i.Root.RekorLogs()) > 0:
		return opts, errors.New("the trusted root lists a transparency log, so a signature needs an entry in one, but the signing config has no log")
	case len(clocks) == 0 && (len(logs) == 0 || logs[0].MajorAPIVersion > 1):
		return opts, errors.New("the signing config has neither a timestamp authority nor a Rekor v1 log, so nothing could show that the certificate was valid at the signing")
	}
	for _, clock := range clocks {
		opts.TimestampAuthorities = append(opts.TimestampAuthorities, sign.NewTimestampAuthority(&sign.TimestampAuthorityOptions{URL: clock.URL, Timeout: requestTimeout, Retries: retries}))
	}
	for _, log := range logs {
		opts.TransparencyLogs = append(opts.TransparencyLogs, sign.NewRekor(&sign.RekorOptions{BaseURL: log.URL, Version: log.MajorAPIVersion, Timeout: 3 * requestTimeout, Retries: retries}))
	}
	return opts, nil
}
