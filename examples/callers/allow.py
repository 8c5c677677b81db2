"""Runs a job under Stint's limits, and settles what it really cost."""

import json
import os
import urllib.request

URL = os.environ.get("STINT_URL", "http://127.0.0.1:8081")
HEADERS = {"Content-Type": "application/json", "Stint-Token": os.environ.get("STINT_DECIDE_TOKEN", "")}


def stint(verb, body):
    request = urllib.request.Request(f"{URL}/v1/{verb}", json.dumps(body).encode(), HEADERS)
    with urllib.request.urlopen(request, timeout=10) as response:
        return json.load(response)


def run_job(user):
    decision = stint("allow", {"request": {"method": "POST", "path": "/jobs", "user": user}})
    if not decision["allowed"]:
        return f"{decision['status']} {decision['code']} {decision['rule']}"
    outcome = {"status": 500}
    try:
        outcome = {"status": 200, "cost": 600}  # the work goes here
        return "200 done"
    finally:
        if "ticket" in decision:
            stint("end", {"ticket": decision["ticket"], **outcome})


for _ in range(3):
    print(run_job("u_python"))
