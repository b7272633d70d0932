package decide

import "github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"

func init() { policyTypes[v1alpha1.PolicyCounter] = policyType{answer: counter} }

func counter(policy *v1alpha1.Policy, _ string, in Inputs) Answer {
	size := policy.Counter.BufferSize
	return fromLoad(in, "the count follows the load, with a capacity buffer of "+size.String(), func(load Load) float64 {
		return withBuffer(load.Sum, size) / float64(load.CapacityPerReplica)
	})
}
