package rollout

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func TestReplacementsBackOffInRounds(t *testing.T) {
	var backoff ReplacementBackoff
	start, created := time.Unix(1e9, 0), 0
	newPod := func() corev1.Pod {
		created++
		return corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: types.UID(fmt.Sprint(created))}}
	}
	pods := []corev1.Pod{newPod(), newPod(), newPod()}
	// replaceAll replaces each pod that the back-off allows at a time, and returns how many those were.
	replaceAll := func(at time.Duration) (replaced int) {
		for i := range pods {
			if now := start.Add(at); !now.Before(backoff.NotBefore(&pods[i])) {
				backoff = backoff.After(&pods[i], pods, now)
				pods[i] = newPod()
				replaced++
			}
		}
		return replaced
	}

	// A writer breaks and repairs the model every 5 s.
	var rounds []string
	for at := time.Duration(0); at < 20*time.Minute; at += 5 * time.Second {
		if replaced := replaceAll(at); replaced > 0 {
			assert.Equal(t, len(pods), replaced, "one broken file affects all pods, and none waits for another")
			rounds = append(rounds, at.String())
		}
	}
	assert.Equal(t, []string{"0s", "30s", "1m30s", "3m30s", "7m30s", "12m30s", "17m30s"}, rounds)

	assert.Equal(t, 3, replaceAll(time.Hour))
	assert.Equal(t, 3, replaceAll(time.Hour+30*time.Second), "a quiet time resets the delay")
}
