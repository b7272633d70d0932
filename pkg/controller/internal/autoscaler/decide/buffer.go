package decide

import "github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"

func init() { policyTypes[v1alpha1.PolicyBuffer] = policyType{answer: buffer} }

func buffer(policy *v1alpha1.Policy, _ string, in Inputs) Answer {
	size := policy.Buffer.BufferSize
	return fromLoad(in, "the count follows the load, with a replica buffer of "+size.String(), func(load Load) float64 {
		return withBuffer(float64(load.BusyReplicas()), size)
	})
}
