package refdata_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/modelkeel/modelkeel/internal/test/kube"
	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
	"github.com/modelkeel/modelkeel/pkg/internal/server/cause"
	"github.com/modelkeel/modelkeel/pkg/internal/server/refdata"
)

var (
	tokenID      = refdata.ID{Kind: refdata.Secret, Name: "token"}
	noToken      = refdata.Sources{}
	emptyToken   = refdata.Sources{tokenID: {Found: true}}
	filledToken  = refdata.Sources{tokenID: {Found: true, Keys: []string{"key"}}}
	checkingTime = time.Unix(1e9, 0)
)

// propagated returns a server that needs a key of the Secret "token", as Karmada would copy it from a hub with the given objects.
func propagated(t *testing.T, onHub refdata.Sources) *v1alpha1.ModelServer {
	t.Helper()
	server := kube.Parse[v1alpha1.ModelServer](t,
		`spec: {template: {spec: {containers: [{name: a, env: [{name: T, valueFrom: {secretKeyRef: {name: token, key: key}}}]}]}}}`)
	text, err := json.Marshal(refdata.CheckOnHub(server, onHub))
	require.NoError(t, err)
	server.Annotations = map[string]string{v1alpha1.AnnotationHubReferences: string(text)}
	return server
}

func checkInMember(server *v1alpha1.ModelServer, sources refdata.Sources, now time.Time) (causes []string) {
	for _, c := range refdata.Check(refdata.CheckInput{Server: server, Template: &server.Spec.Template, Refs: refdata.OfSpec(&server.Spec), Sources: sources, Now: now}).Causes {
		causes = append(causes, c.Reason+": "+c.Message)
	}
	return causes
}

func TestAMemberExplainsWhatItLacksByWhatTheHubHas(t *testing.T) {
	const (
		use      = ` (env T of container "a")`
		notOnHub = `SourceNotFound: on the hub, Secret "token" does not exist` + use + `; create it, or mark the reference optional`
		noKey    = `SourceKeyNotFound: on the hub, Secret "token" has no key "key"` + use + `; add the key, or mark the reference optional`
	)
	for name, row := range map[string]struct {
		hub, member refdata.Sources
		want        []string
	}{
		"nowhere":                    {noToken, noToken, []string{notOnHub}},
		"only in the member":         {noToken, filledToken, nil},
		"the hub's lacks the key":    {emptyToken, noToken, []string{noKey}},
		"both lack the key":          {emptyToken, emptyToken, []string{noKey}},
		"the object is on its way":   {filledToken, noToken, []string{`ReferencedDataNotReady: Secret "token"` + use + ` is on its way from the hub`}},
		"the new key is on its way":  {filledToken, emptyToken, []string{`ReferencedDataNotReady: key "key" of Secret "token"` + use + ` is on its way from the hub`}},
		"arrived":                    {filledToken, filledToken, nil},
		"the member's own lacks one": {noToken, emptyToken, []string{`SourceKeyNotFound: Secret "token" has no key "key"` + use + `; add the key, or mark the reference optional`}},
	} {
		assert.Equal(t, row.want, checkInMember(propagated(t, row.hub), row.member, checkingTime), name)
	}
}

func TestWhatHasNotComeInAMinuteIsNotFoundAndStaysSo(t *testing.T) {
	server := propagated(t, filledToken)
	step := func(after time.Duration) string {
		now := checkingTime.Add(after)
		c := refdata.Check(refdata.CheckInput{Server: server, Template: &server.Spec.Template, Refs: refdata.OfSpec(&server.Spec), Sources: noToken, Now: now}).Causes[0]
		if len(server.Status.Blockers) == 0 || server.Status.Blockers[0].Reason != c.Reason {
			server.Status.Blockers = []v1alpha1.Blocker{{Reason: c.Reason, Subject: c.Subject, Message: "in other words: " + c.Message, Since: metav1.NewTime(now)}}
		}
		return c.Reason
	}
	assert.Equal(t, v1alpha1.ReasonReferencedDataNotReady, step(0))
	assert.Equal(t, v1alpha1.ReasonReferencedDataNotReady, step(59*time.Second))
	assert.Equal(t, v1alpha1.ReasonSourceNotFound, step(60*time.Second))
	assert.Equal(t, v1alpha1.ReasonSourceNotFound, step(61*time.Second))
	assert.Contains(t, server.Status.Blockers[0].Message, "propagateDeps: true")
}

func TestADamagedAnnotationIsIgnored(t *testing.T) {
	server := propagated(t, filledToken)
	server.Annotations = nil
	want := checkInMember(server, noToken, checkingTime)
	const fault = `{"faults": [{"kind": "Secret", "name": "token", "reason": %q, "message": %q}]}`
	for _, text := range []string{
		"", "null", "{}", "[]", "true", `{"faults": [`, `{"faults": 1}`, `{"faults": [null]}`, "\xff",
		fmt.Sprintf(fault, "ModelTampered", "forged"), fmt.Sprintf(fault, "SourceNotFound", ""), fmt.Sprintf(fault, "SourceNotFound", "two\nlines"),
	} {
		server.Annotations = map[string]string{v1alpha1.AnnotationHubReferences: text}
		assert.Equal(t, want, checkInMember(server, noToken, checkingTime), text)
	}
}

func TestTheHubIsAskedOnlyForWhatKarmadaCarries(t *testing.T) {
	server := kube.Parse[v1alpha1.ModelServer](t, `spec: {imports: [{kind: Secret, namespace: shared, name: imported}], template: {spec: {
		serviceAccountName: default, imagePullSecrets: [{name: pull}], containers: [{name: a}], volumes: [
		{name: a, persistentVolumeClaim: {claimName: claim}}, {name: b, secret: {secretName: imported}}, {name: c, configMap: {name: maybe, optional: true}}]}}}`)
	assert.Equal(t, refdata.HubReferences{Faults: []refdata.HubFault{}}, refdata.CheckOnHub(server, nil))

	alone := checkInMember(server, nil, checkingTime)
	server.Annotations = map[string]string{v1alpha1.AnnotationHubReferences: `{"faults": []}`}
	assert.Equal(t, alone, checkInMember(server, nil, checkingTime), "a claim is not on its way")
	assert.Len(t, alone, 3)
}

func TestTheAnnotationStaysSmall(t *testing.T) {
	server := &v1alpha1.ModelServer{}
	for i := range 1000 {
		name := fmt.Sprint(i, strings.Repeat("<", 5*cause.MaxMessage))
		server.Spec.Template.Spec.Volumes = append(server.Spec.Template.Spec.Volumes,
			corev1.Volume{VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: name}}},
			corev1.Volume{VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: fmt.Sprint("valid-", i)}}})
	}
	text, err := json.Marshal(refdata.CheckOnHub(server, nil))
	require.NoError(t, err)
	assert.Less(t, len(text), 64<<10)
	assert.Contains(t, string(text), "valid-20")
}
