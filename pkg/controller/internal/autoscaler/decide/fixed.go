package decide

import (
	"fmt"

	"github.com/modelkeel/modelkeel/pkg/apis/v1alpha1"
)

func init() { policyTypes[v1alpha1.PolicyFixed] = policyType{answer: fixed} }

func fixed(policy *v1alpha1.Policy, _ string, _ Inputs) Answer {
	message := fmt.Sprint("the count is fixed at ", policy.Fixed.Replicas)
	if policy.Fixed.AtLeast {
		message += " or more"
	}
	return Answer{Result: v1alpha1.ResultApplied, Replicas: policy.Fixed.Replicas, NoScaleDown: policy.Fixed.AtLeast, Message: message}
}
