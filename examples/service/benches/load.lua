-- wrk's traffic. One request in a hundred changes a price. Of the rest, half are for the 10,000 sample
-- products, and half for random ids that do not exist.

local editor = { ["content-type"] = "application/json", ["x-user"] = "ada" }

function request()
  local id = math.random(10000)
  local products = "/shops/" .. math.ceil(id / 1000) .. "/products/"
  if math.random(100) == 1 then
    local draft = string.format('{"category": %d, "name": "item-%d", "cents": %d}',
      math.ceil(id / 100), id, math.random(10000))
    return wrk.format("PUT", products .. id, editor, draft)
  end
  if math.random(2) == 1 then
    id = 10000 + math.random(1000000000)
  end
  return wrk.format("GET", products .. id)
end

-- A 404 is a right answer here, but wrk's own count of errors includes it.
local threads = {}
failed = 0

function setup(thread)
  table.insert(threads, thread)
end

function response(status)
  if status ~= 200 and status ~= 404 then
    failed = failed + 1
  end
end

function done(summary, latency)
  local errors = summary.errors
  local failures = errors.connect + errors.read + errors.write + errors.timeout
  for _, thread in ipairs(threads) do
    failures = failures + thread:get("failed")
  end
  print(string.format("result %d %d %d %d %d", summary.requests, summary.duration,
    latency:percentile(50), latency:percentile(99), failures))
end
