-- Makes wrk end with one line of JSON. It has no response(), which would make wrk keep every body.
function done(summary, latency)
  local errors = summary.errors
  io.write(string.format('{"seconds": %f, "requests": %.0f, "bytes": %.0f, "bad_statuses": %d, "socket_errors": %d, ' ..
    '"median_us": %d}\n',
    summary.duration / 1e6, summary.requests, summary.bytes, errors.status,
    errors.connect + errors.read + errors.write + errors.timeout, latency:percentile(50)))
end
