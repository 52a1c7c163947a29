package live

import (
	"net/http"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestARefusalWithNoMessageIsNamedByItsCode(t *testing.T) {
	for code, want := range map[int32]string{http.StatusUnauthorized: "Unauthorized", http.StatusBadGateway: "Bad Gateway"} {
		if got := kubeResult(&apierrors.StatusError{ErrStatus: metav1.Status{Code: code}}).Message; got != want {
			t.Errorf("%d: got %q", code, got)
		}
	}
}
