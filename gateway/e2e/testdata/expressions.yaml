# Validations of a PodTemplate, each with a merge patch that makes one that is
# allowed, and one that is refused. In an expression, $pod is short for the Pod's
# spec and $v for the annotation v, which a patch that is only a string sets.
# "since" is a release from which the API server accepts the expression.

# Objects
- {expression: "$pod.containers.all(c, c.image.startsWith('example.test/'))", allowed: {}, refused: &nginx {template: {spec: {containers: [{name: web, image: nginx}]}}}}
- {expression: "$pod.containers.exists_one(c, has(c.resources.limits))", allowed: {}, refused: *nginx}
- {expression: "$pod.containers.filter(c, c.name != 'app').map(c, c.image) == []", allowed: {}, refused: *nginx}
- {expression: "!has($pod.hostNetwork) || !$pod.hostNetwork", allowed: {}, refused: {template: {spec: {hostNetwork: true}}}}
- {expression: "object.metadata.annotations == {'v': 'a'}", allowed: a, refused: b}
- {expression: "object.metadata.annotations.all(k, object.metadata.annotations[k] in ['a', 'b'])", allowed: a, refused: c}
- {expression: "$pod.terminationGracePeriodSeconds == 9007199254740993", allowed: {template: {spec: {terminationGracePeriodSeconds: 9007199254740993}}}, refused: {template: {spec: {terminationGracePeriodSeconds: 9007199254740992}}}}
- {expression: "type($pod.terminationGracePeriodSeconds) == int && $pod.terminationGracePeriodSeconds < 1.5", allowed: {}, refused: {template: {spec: {terminationGracePeriodSeconds: 2}}}}
- {expression: "oldObject == null && size($v) == 3", allowed: "é😀<", refused: "é"}

# The request and its namespace
- {expression: "$v == request.operation + request.resource.resource + request.requestKind.kind + request.kind.group", allowed: CREATEpodtemplatesPodTemplate, refused: x}
- {expression: "request.name == object.metadata.name && request.dryRun && request.options.kind == $v", allowed: CreateOptions, refused: x}
- {expression: "!has(request.subResource) && !has(request.userInfo.extra) && $v in request.userInfo.groups", allowed: "system:masters", refused: x}
- {expression: "request.?namespace.orValue('').startsWith($v) && request.userInfo.username != ''", allowed: e2e-, refused: x}
- {expression: "namespaceObject.metadata.name == request.namespace && $v in namespaceObject.metadata.labels", allowed: kubernetes.io/metadata.name, refused: x}
- {expression: "!has(namespaceObject.metadata.annotations) && namespaceObject.status.phase == $v", allowed: Active, refused: x}

# Optionals
- {expression: "$pod.?securityContext.?runAsUser.orValue(0) > 0", allowed: {template: {spec: {securityContext: {runAsUser: 1000}}}}, refused: {}}
- {expression: "object.metadata.?annotations[?'v'].or(optional.none()) == optional.of('a')", allowed: a, refused: {}}
- {since: "1.34", expression: "object.metadata.?annotations[?'v'].optMap(v, v + '!').or(optional.none()) == optional.of('a!')", allowed: a, refused: {}}
- {since: "1.34", expression: "optional.ofNonZeroValue($pod.containers[0].resources).optFlatMap(r, r.?limits).hasValue()", allowed: {}, refused: *nginx}
- {expression: "[?optional.ofNonZeroValue($v)].size() == 1 && {?'k': optional.of($v)}.size() == optional.of(1).value()", allowed: a, refused: ""}

# Libraries
- {expression: "$pod.containers.all(c, quantity(c.resources.?limits.?memory.orValue('1Ti')).isLessThan(quantity('1Gi')))", allowed: {}, refused: *nginx}
- {expression: "isQuantity($v) && quantity($v).add(1).sub(quantity('1k')).isInteger() && quantity($v).asInteger() == 2000", allowed: 2k, refused: lots}
- {expression: "quantity($v).compareTo(quantity('500m')) == 0 || quantity($v).isGreaterThan(quantity('9')) && quantity($v).asApproximateFloat() < 11.0", allowed: "0.5", refused: "1"}
- {expression: "isURL($v) && url($v).getScheme() + url($v).getHostname() + url($v).getPort() == 'httpsexample.com8443'", allowed: "https://example.com:8443/", refused: "http://example.com"}
- {expression: "url($v).getHost() + url($v).getEscapedPath() == 'example.com/a%20b' && url($v).getQuery() == {'k': ['1']}", allowed: "https://example.com/a b?k=1", refused: "https://example.com/"}
- {expression: "$v.matches('^v[0-9]+$')", allowed: v12, refused: v1.2}
- {expression: "$v.find('[a-z]+') == 'a' && $v.findAll('[0-9]+').map(n, int(n)).sum() == 15", allowed: a12b3, refused: a1}
- {expression: "$v.split(',').isSorted() && $v.split(',').min() == 'a' && $v.split(',').max() == 'c'", allowed: "a,b,c", refused: "c,a"}
- {expression: "$v.trim().lowerAscii().replace('-', '').substring(1).upperAscii() == 'BC'", allowed: " A-bC ", refused: abd}
- {expression: "$v.charAt($v.indexOf('=') + 1) == 'b' && $v.lastIndexOf('a') == 0 && $v.contains('=') && $v.endsWith('b')", allowed: a=b, refused: a=c}
- {expression: "$pod.containers.map(c, strings.quote(c.name)).join('+') == '\"app\"'", allowed: {}, refused: *nginx}
- {expression: "sets.contains(['a', 'b'], $v.split(',')) && sets.intersects(['a'], $v.split(',')) && !sets.equivalent(['a'], $v.split(','))", allowed: "b,a", refused: "a,z"}
- {expression: "duration($v) <= duration('1h') && duration($v).getMinutes() + duration($v).getHours() == 30", allowed: 30m, refused: 2h}
- {expression: "[timestamp($v)].all(t, t.getFullYear() + t.getMonth() + t.getDate() + t.getDayOfMonth() + t.getDayOfWeek() + t.getDayOfYear() + t.getSeconds() + t.getMilliseconds() == 2033)", allowed: "2029-12-31T23:00:00-02:00", refused: "2029-12-31T23:00:00Z"}
- {expression: "bool($v) ? size(bytes($v)) == int(uint(double('4'))) : dyn(1) == 2", allowed: "true", refused: "false"}
- {since: "1.31", expression: "isIP($v) && cidr('10.0.0.0/8').containsIP($v) && !ip($v).isLoopback()", allowed: 10.1.2.3, refused: 192.0.2.1}
- {since: "1.32", expression: "!format.dns1123Label().validate($v).hasValue()", allowed: web, refused: Web_}
- {since: "1.33", expression: "object.metadata.annotations.all(k, v, k == v)", allowed: v, refused: w}
- {since: "1.34", expression: "semver($v).isGreaterThan(semver('1.9.0'))", allowed: 1.10.0, refused: 1.2.0}
- {since: "1.35", expression: "$v.split(',').distinct().sort() == ['a', 'b']", allowed: "b,a,b", refused: a}

# Errors
- {expression: "$v == 'a'", allowed: a, refused: {}, error: "no such key: annotations"}
- {expression: "6 / int($v) == 3", allowed: "2", refused: "0", error: division by zero}
- {expression: "int($v) + 1 > 0", allowed: "1", refused: "9223372036854775807", error: overflow}
- {expression: "$pod.containers[int($v)].name == 'app'", allowed: "0", refused: "5", error: "index out of bounds: 5"}
- {expression: "quantity($v) == quantity('1')", allowed: "1", refused: lots, error: quantities must match}
- {expression: "$v == 'a' || $v > 1", allowed: a, refused: b, error: no such overload}
- {expression: "($pod.missing || true) && $v == 'a'", allowed: a, refused: b}

# Messages
- {expression: "$v == 'a'", message: " only a will do ", allowed: a, refused: b}
- {expression: "$v == 'a'", messageExpression: "'%s has %d: %s'.format([request.name, size($pod.containers), $v])", allowed: a, refused: "100%d é"}
- {expression: "$v == 'a'", messageExpression: "string($pod.missing)", message: after an error, allowed: a, refused: b}
- {expression: "$v == 'a'", messageExpression: "string($v)", message: after two lines, allowed: a, refused: "b\nc"}
- {expression: "$v == 'a'", messageExpression: "string($v)", allowed: a, refused: " "}
