package match

// Parts of a request, for a webhook's match conditions. The API server leaves empty fields out.
const (
	CELResource    = `request.resource.group + "/" + request.resource.resource`
	CELSubresource = `request.?subResource.orValue("")`
	CELUser        = `request.userInfo.?username.orValue("")`
	CELGroups      = `request.userInfo.?groups.orValue([])`
)
