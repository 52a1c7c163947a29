package standin

import (
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"
	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// REST serves GKE under /container/ and Compute under /compute/, for Terraform's provider and gcloud. Named as their
// proxy and metadata server as well, it refuses whatever else they would reach for.
func REST(gke grpc.ClientConnInterface, compute http.Handler) http.Handler {
	front := &restFront{gke: &declaredCluster{ClientConnInterface: gke}, routes: restRoutes()}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodConnect || r.URL.IsAbs():
			writeRESTError(w, status.Error(codes.PermissionDenied, "the stand-in does not proxy"))
		case strings.HasPrefix(r.URL.Path, "/compute/"):
			compute.ServeHTTP(w, r)
		default:
			front.serve(w, r)
		}
	})
}

// restRoute is one method's google.api.http binding.
type restRoute struct {
	verb string
	path *regexp.Regexp
	// field takes the resource name that the path holds.
	field  protoreflect.Name
	method protoreflect.MethodDescriptor
}

var restTemplate = regexp.MustCompile(`^(.*)\{(\w+)=([^}]+)\}(.*)$`)

// restRoutes derives the routes from the API's own annotations, as Google's front end does.
func restRoutes() []restRoute {
	var routes []restRoute
	methods := containerpb.File_google_container_v1_cluster_service_proto.Services().ByName("ClusterManager").Methods()
	for i := range methods.Len() {
		rule, _ := proto.GetExtension(methods.Get(i).Options(), annotations.E_Http).(*annotations.HttpRule)
		for verb, template := range map[string]string{
			http.MethodGet: rule.GetGet(), http.MethodPost: rule.GetPost(), http.MethodPut: rule.GetPut(), http.MethodDelete: rule.GetDelete(),
		} {
			if m := restTemplate.FindStringSubmatch(template); m != nil {
				path := regexp.MustCompile("^/container" + m[1] + "(" + strings.ReplaceAll(m[3], "*", "[^/:]+") + ")" + regexp.QuoteMeta(m[4]) + "$")
				routes = append(routes, restRoute{verb, path, protoreflect.Name(m[2]), methods.Get(i)})
			}
		}
	}
	return routes
}

type restFront struct {
	gke    grpc.ClientConnInterface
	routes []restRoute
}

func (f *restFront) serve(w http.ResponseWriter, r *http.Request) {
	for _, route := range f.routes {
		m := route.path.FindStringSubmatch(r.URL.Path)
		if m == nil || route.verb != r.Method {
			continue
		}
		reply, err := f.call(r, route, m[1])
		if err != nil {
			writeRESTError(w, err)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(reply)
		return
	}
	writeRESTError(w, status.Errorf(codes.NotFound, "the stand-in has no route %s %s", r.Method, r.URL.Path))
}

func (f *restFront) call(r *http.Request, route restRoute, name string) ([]byte, error) {
	requestType, err := protoregistry.GlobalTypes.FindMessageByName(route.method.Input().FullName())
	if err != nil {
		return nil, err
	}
	replyType, err := protoregistry.GlobalTypes.FindMessageByName(route.method.Output().FullName())
	if err != nil {
		return nil, err
	}
	request, reply := requestType.New(), replyType.New().Interface()
	body, err := io.ReadAll(r.Body)
	if err == nil && len(body) > 0 {
		err = protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(body, request.Interface())
	}
	if err != nil {
		return nil, status.Errorf(codes.InvalidArgument, "Invalid JSON payload received. %v", err)
	}
	request.Set(request.Descriptor().Fields().ByName(route.field), protoreflect.ValueOfString(name))
	method := "/" + string(route.method.Parent().FullName()) + "/" + string(route.method.Name())
	if err := f.gke.Invoke(r.Context(), method, request.Interface(), reply); err != nil {
		return nil, err
	}
	return protojson.Marshal(reply)
}

func writeRESTError(w http.ResponseWriter, err error) {
	type failure struct {
		Code    int    `json:"code"`
		Message string `json:"message"`
		Status  string `json:"status"`
	}
	cause := status.Convert(err)
	httpStatus := HTTPStatus(cause.Code())
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(httpStatus)
	_ = json.NewEncoder(w).Encode(map[string]failure{"error": {httpStatus, cause.Message(), code.Code(cause.Code()).String()}})
}
