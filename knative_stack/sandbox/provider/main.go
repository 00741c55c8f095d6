// Builds Pulumi's Kubernetes provider from its Go module, for machines that cannot download the release.
// The module lacks the generated schema, which only SDK generation and `pulumi import` read.
package main

import (
	"github.com/pulumi/pulumi-kubernetes/provider/v4/pkg/provider"
	"github.com/pulumi/pulumi-kubernetes/provider/v4/pkg/version"
)

func main() {
	provider.Serve("kubernetes", version.Version, []byte("{}"), nil)
}
