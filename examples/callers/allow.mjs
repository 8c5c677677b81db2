// Runs a job under Stint's limits, and settles what it really cost.

const url = process.env.STINT_URL ?? "http://127.0.0.1:8081";
const headers = { "Content-Type": "application/json", "Stint-Token": process.env.STINT_DECIDE_TOKEN ?? "" };

async function stint(verb, body) {
  const response = await fetch(`${url}/v1/${verb}`, {
    method: "POST",
    headers,
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(10_000),
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error.message);
  return answer;
}

async function runJob(user) {
  const decision = await stint("allow", { request: { method: "POST", path: "/jobs", user } });
  if (!decision.allowed) return `${decision.status} ${decision.code} ${decision.rule}`;
  let outcome = { status: 500 };
  try {
    outcome = { status: 200, cost: 600 }; // the work goes here
    return "200 done";
  } finally {
    if (decision.ticket) await stint("end", { ticket: decision.ticket, ...outcome });
  }
}

for (let i = 0; i < 3; i++) console.log(await runJob("u_node"));
