package live

import (
	"context"
	"encoding/json"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/jsonpath"

	"poolmigrate/internal/cluster"
)

func (c *Client) readJSON(ctx context.Context, path ...string) ([]byte, error) {
	result := c.kube.CoreV1().RESTClient().Get().AbsPath(path...).SetHeader("Accept", "application/json").Timeout(kubeCallLimit).Do(ctx)
	body, _ := result.Raw()
	return body, result.Error()
}

func (c *Client) readFields(ctx context.Context, action *cluster.ReadFields) cluster.Result {
	api, err := c.preferredVersions.get(action.Group, func() (string, error) {
		var group metav1.APIGroup
		body, err := c.readJSON(ctx, "apis", action.Group)
		if err == nil {
			err = json.Unmarshal(body, &group)
		}
		return group.PreferredVersion.GroupVersion, err
	})
	var object unstructured.Unstructured
	var body []byte
	if err == nil {
		body, err = c.readJSON(ctx, "apis", api, "namespaces", action.Object.Namespace, action.Resource, action.Object.Name)
	}
	if err == nil {
		err = object.UnmarshalJSON(body)
	}
	result := kubeResult(err)
	if result.Fault != "" {
		if !result.Fault.Passing() {
			result.Fault = cluster.Unchecked
		}
		return result
	}
	result.Fields = map[string]string{}
	for _, path := range action.Paths {
		var value strings.Builder
		expression := jsonpath.New(path).AllowMissingKeys(true)
		if err = expression.Parse("{." + path + "}"); err == nil {
			err = expression.Execute(&value, object.Object)
		}
		if err != nil {
			return unchecked(path + ": " + err.Error())
		}
		result.Fields[path] = value.String()
	}
	return result
}
