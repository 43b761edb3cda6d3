# Sums up a web server's access log: the requests and the bytes sent, for each status.
#
#   shoal gen logs --size 10MB -o logs
#   shoal run examples/weblogs/weblogs.star logs
#
# Add -p by=path, -p by=client or -p by=hour to group the requests by that.

# The top level runs once, so this is the place to compile a pattern.
REQUEST = re.compile(
    r'(?P<client>\S+) \S+ .*?\[(?P<hour>[^:]+:\d\d)[^\]]*\] ' +
    r'"\S+ (?P<path>[^ ?]+).*?" (?P<status>\d{3}) (?P<size>\d+|-)',
)
BY = param("by", "status")
if BY not in ("status", "path", "client", "hour"):
    fail("by must be status, path, client or hour")

def map(line):
    request = REQUEST.match(line)
    if not request:
        # Real logs have damaged lines. Count them, and go on.
        counter("unreadable_lines")
        return
    size = request.group("size")
    emit(request.group(BY), (1, 0 if size == "-" else int(size)))

def reduce(key, totals):
    requests, sent = 0, 0
    for n, size in totals:
        requests += n
        sent += size
    emit(key, (requests, sent))

# reduce emits what it takes, so it can add up each task's share first.
combine = reduce

# These name the fields with --output-format csv or jsonl.
columns = [BY, "requests", "bytes"]

sample = """
192.0.2.1 - - [01/Jan/2025:09:00:00 +0000] "GET / HTTP/1.1" 200 1200 "-" "curl/8.5"
192.0.2.1 - - [01/Jan/2025:09:00:02 +0000] "GET /logo.png HTTP/1.1" 304 - "-" "curl/8.5"
192.0.2.7 - ada [01/Jan/2025:10:30:00 +0000] "GET /search?q=fish HTTP/1.1" 200 800 "-" "curl/8.5"
192.0.2.9 - - [01/Jan/2025:10:31:00 +0000] "POST /admin HTTP/1.1" 404 196 "-" "curl/8.5"
192.0.2.9 - - [01/Jan/20
""".lstrip()

expect = """
200 2 2000
304 1 0
404 1 196
"""
