-- Makes wrk end with one line of JSON. It has no response(), which would make wrk keep every body.
function done(summary, latency)
  local errors = summary.errors
  io.write(string.format('{"seconds": %f, "requests": %.0f, "bytes": %.0f, "bad_statuses": %d, "socket_errors": %d, ' ..
    '"median_us": %d}\n',
    summary.duration / 1e6, summary.requests, summary.bytes, errors.status,
    errors.connect + errors.read + errors.write + errors.timeout, latency:percentile(50)))
end

-- Given a file of paths, each thread goes round them from a place of its own.
local threads = 0
function setup(thread)
  thread:set("turn", threads * 7919)
  threads = threads + 1
end

local requests = {}
function init(arguments)
  if not arguments[1] then return end
  for path in io.lines(arguments[1]) do requests[#requests + 1] = wrk.format(nil, path) end
  request = function()
    turn = turn + 1
    return requests[turn % #requests + 1]
  end
end
