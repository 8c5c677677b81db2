openapi: 3.1.0
info:
  title: Stint's admin API for accounts and look-ups
  version: "1"
  description: Customers, their API keys and their usage. See docs/accounts.md and docs/lookup.md.
servers:
  - url: http://127.0.0.1:9090
security:
  - token: []
paths:
  /api/accounts:
    get:
      operationId: listAccounts
      summary: List accounts, by kind and name
      parameters: [{$ref: "#/components/parameters/after"}, {$ref: "#/components/parameters/limit"}]
      responses:
        "200":
          description: A page.
          content: {application/json: {schema: {$ref: "#/components/schemas/Accounts"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/accounts/{kind}/{name}:
    parameters: [{$ref: "#/components/parameters/kind"}, {$ref: "#/components/parameters/name"}]
    put:
      operationId: setAccount
      summary: Make an account, or replace its plan, limits and billing day
      description: The change keeps usage, and holds on every node within 2 seconds.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Terms"}}}
      responses:
        "200": {$ref: "#/components/responses/Account"}
        default: {$ref: "#/components/responses/Error"}
    get:
      operationId: getAccount
      summary: Read an account and its usage
      responses:
        "200": {$ref: "#/components/responses/Account"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: deleteAccount
      summary: Remove an account and revoke its stored keys; its usage stays
      responses:
        "200":
          description: The kind and the name of the account that is gone, how many keys were revoked, and a warning if the key file has others.
          content: {application/json: {schema: {$ref: "#/components/schemas/Account"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/accounts/{kind}/{name}/top-up:
    parameters: [{$ref: "#/components/parameters/kind"}, {$ref: "#/components/parameters/name"}]
    post:
      operationId: topUp
      summary: Add to what an account has left under a rule, once for each id
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/TopUp"}}}
      responses:
        "200": {$ref: "#/components/responses/Account"}
        default: {$ref: "#/components/responses/Error"}
  /api/metered:
    get:
      operationId: listMetered
      summary: Read what each key used under a metered rule
      parameters:
        - {name: rule, in: query, schema: {type: string}}
        - {name: by, in: query, description: Gives a row for each model that a key used., schema: {const: model}}
        - {name: period, in: query, description: "current, previous or a date.", schema: {type: string}}
        - {name: key, in: query, description: Only this key., schema: {type: string}}
        - {name: format, in: query, schema: {type: string, enum: [json, csv]}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000}}
        - {$ref: "#/components/parameters/after"}
      responses:
        "200":
          description: A page. See docs/metering.md.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Metered"}}
            text/csv: {schema: {type: string}}
        default: {$ref: "#/components/responses/Error"}
  /api/accounts/export:
    get:
      operationId: exportAccounts
      summary: Export every account and stored key
      responses:
        "200":
          description: JSON lines, of which the last is {"kind":"end"}.
          content: {application/jsonl: {schema: {type: string}}}
        default: {$ref: "#/components/responses/Error"}
  /api/accounts/import:
    post:
      operationId: importAccounts
      summary: Store all the accounts and keys in JSON lines, or none
      requestBody:
        required: true
        content: {application/jsonl: {schema: {type: string}}}
      responses:
        "200":
          description: How many were stored.
          content: {application/json: {schema: {$ref: "#/components/schemas/Imported"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/keys:
    post:
      operationId: createKey
      summary: Make an API key, or store one that was issued before
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Key"}}}
      responses:
        "200":
          description: What is stored. If Stint made the key, it is shown here and never again.
          content: {application/json: {schema: {$ref: "#/components/schemas/Key"}}}
        default: {$ref: "#/components/responses/Error"}
    get:
      operationId: listKeys
      summary: List the stored keys
      parameters: [{$ref: "#/components/parameters/after"}, {$ref: "#/components/parameters/limit"}]
      responses:
        "200":
          description: A page.
          content: {application/json: {schema: {$ref: "#/components/schemas/Keys"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/keys/{name}:
    delete:
      operationId: revokeKey
      summary: Revoke a stored key
      parameters: [{$ref: "#/components/parameters/name"}]
      responses:
        "200":
          description: The key that is revoked.
          content: {application/json: {schema: {$ref: "#/components/schemas/Key"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/usage:
    post:
      operationId: lookUp
      summary: Say whether a caller can get through, and if not, why and until when
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Query"}}}
      responses:
        "200":
          description: How the caller stands.
          content: {application/json: {schema: {$ref: "#/components/schemas/Standing"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/reset:
    post:
      operationId: reset
      summary: Give a caller back all that it has used under its own keys, and lift their bans
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Query"}}}
      responses:
        "200":
          description: How the caller stands afterwards.
          content: {application/json: {schema: {$ref: "#/components/schemas/Standing"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/credit:
    post:
      operationId: credit
      summary: Give a caller back an amount under one rule
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Query"}}}
      responses:
        "200":
          description: How the caller stands afterwards.
          content: {application/json: {schema: {$ref: "#/components/schemas/Standing"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/find:
    post:
      operationId: findAccounts
      summary: Find the users, orgs and keys that have a name, with their usage
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [name], properties: {name: {type: string}}}}}
      responses:
        "200":
          description: Those with an account or usage. A stored key brings its user and its org.
          content: {application/json: {schema: {$ref: "#/components/schemas/Found"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/screen:
    post:
      operationId: screenURL
      summary: Ask whether a URL has a credential in it, before sending it through a proxy
      parameters:
        - name: Stint-Typed
          in: header
          description: Says that a person typed the URL. A name that is probably a secret then gets 400 with the code MAYBE_CREDENTIAL.
          schema: {type: string}
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [url], properties: {url: {type: string}}}}}
      responses:
        "200":
          description: It has none. If it has one, the answer is 400 with the code CREDENTIAL.
          content: {application/json: {schema: {type: object}}}
        default: {$ref: "#/components/responses/Error"}
components:
  securitySchemes:
    token:
      type: http
      scheme: bearer
      description: The admin token. The read-only token may read and export accounts and usage.
  parameters:
    kind: {name: kind, in: path, required: true, schema: {$ref: "#/components/schemas/Kind"}}
    name: {name: name, in: path, required: true, schema: {type: string, minLength: 1, maxLength: 256}}
    after: {name: after, in: query, description: The next of the page before., schema: {type: string}}
    limit: {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 500, default: 100}}
  responses:
    Account:
      description: The account, with its usage.
      content: {application/json: {schema: {$ref: "#/components/schemas/Account"}}}
    Error:
      description: >-
        400 for a call that makes no sense or does not fit the policy, 401 or 403 for the token,
        404 for what is not stored, and 503 if the store cannot be reached or cannot keep a write.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
  schemas:
    Kind: {type: string, enum: [user, org, api_key]}
    Terms:
      type: object
      properties:
        plan: {type: string, examples: [pro]}
        limits:
          description: The account's own allowances, by rule, as under a rule's plans. Answers give each as text.
          type: object
          additionalProperties: {type: [string, integer, object]}
          examples: [{quota: 5000/month}]
        billing_day: {type: integer, minimum: 1, maximum: 31}
    Account:
      allOf: [{$ref: "#/components/schemas/Terms"}]
      type: object
      required: [kind, name]
      unevaluatedProperties: false
      properties:
        kind: {$ref: "#/components/schemas/Kind"}
        name: {type: string}
        usage:
          description: An item for each rule that counts by the account's kind alone. A list leaves it out.
          type: [array, "null"]
          items: {$ref: "#/components/schemas/Usage"}
        top_ups: {type: object, additionalProperties: {type: number}, description: "What is left of them, by rule. A PUT ignores it."}
        money_top_ups: {type: object, additionalProperties: {type: number}, description: "The same for rules in money, in units such as 12.5."}
        applied: {type: boolean, description: In the answer to a top-up. It is false if the id was applied before.}
        revoked_keys: {type: integer, description: In the answer to a deletion. It is how many stored keys that revoked.}
        warning: {type: string, description: What is valid but probably not what was meant.}
    Money: {type: boolean, description: "The amounts beside it are money, in units such as 12.5, with up to 6 digits after the point."}
    TopUp:
      type: object
      required: [rule, amount, id]
      additionalProperties: false
      properties:
        rule: {type: string}
        amount: {type: number, exclusiveMinimum: 0, maximum: 1000000000000, description: "In the rule's unit: a whole count, or money such as 12.5."}
        money: {type: boolean, description: "If it is true, a rule that is not in money refuses the top-up."}
        id: {type: string, minLength: 1, maxLength: 256, examples: [payment-123]}
    Usage:
      type: object
      required: [rule, allowance, limit, used, remaining]
      additionalProperties: false
      properties:
        rule: {type: string}
        allowance: {type: string, examples: [5000/month, unlimited]}
        unlimited: {type: boolean, description: "The rule does not limit the account, so the figures are 0, except used under a metered rule."}
        limit: {type: number}
        used: {type: number}
        remaining: {type: number}
        money: {$ref: "#/components/schemas/Money"}
        top_up: {type: number, description: The part of remaining that is left of top-ups.}
        resets_at: {type: string, format: date-time}
    Accounts:
      type: object
      required: [accounts]
      additionalProperties: false
      properties:
        accounts: {type: array, items: {$ref: "#/components/schemas/Account"}}
        next: {type: string, description: Present if another page follows.}
    Key:
      type: object
      additionalProperties: false
      properties:
        name: {type: string, description: Stands for the key in rules and reports. The default is made from its hash.}
        user: {type: string, description: The default is the name.}
        org: {type: string}
        plan: {type: string, description: Applies if none of the caller's accounts has a plan.}
        expires: {type: string, format: date-time}
        key: {type: string, minLength: 16, maxLength: 512, description: The key itself. Leave it out to have one made.}
    Keys:
      type: object
      required: [keys]
      additionalProperties: false
      properties:
        keys: {type: array, items: {$ref: "#/components/schemas/Key"}}
        next: {type: string, description: Present if another page follows.}
    Metered:
      type: object
      required: [rows]
      properties:
        has_money: {type: boolean, description: "The rule counts money, or once did. In CSV, each row then has a unit."}
        next: {type: string, description: Present if another page follows.}
        rows:
          type: array
          items:
            type: object
            required: [key, from, to, used, limit]
            properties:
              key: {type: string}
              from: {type: string, format: date-time}
              to: {type: string, format: date-time}
              model: {type: string, description: "With by=model. It may be (other) or (none)."}
              used: {type: number}
              limit: {type: [number, "null"]}
              money: {$ref: "#/components/schemas/Money"}
    Query:
      type: object
      required: [key]
      additionalProperties: false
      properties:
        key: {type: string, description: "An address, a user, an org, an email, an API key or its name, a token, or a rule's key."}
        rule: {type: string, description: The only rule to look at. A credit needs one.}
        plan: {type: string, description: The plan to assume if no account gives one.}
        amount: {type: number, description: "For a credit: a whole count, or money such as 12.5."}
    Wait:
      description: Both are left out if there is nothing to wait for, or if no wait will help.
      properties:
        retry_after: {type: integer, description: "In seconds, as in Retry-After."}
        until: {type: string, format: date-time}
    Standing:
      allOf: [{$ref: "#/components/schemas/Wait"}]
      type: object
      required: [status, summary, caller, causes, notes, usage, shared, refusals, fallback]
      unevaluatedProperties: false
      properties:
        status: {type: string, enum: [allowed, refused, partly_refused, anonymous, unknown]}
        summary: {type: string}
        caller:
          type: object
          additionalProperties: false
          properties:
            kind: {type: string, enum: [address, api_key, token, user, org, value]}
            address: {type: string}
            api_key: {type: string, description: The key's name.}
            user: {type: string}
            org: {type: string}
            plan: {type: string}
        causes: {type: array, items: {$ref: "#/components/schemas/Cause"}}
        notes: {type: array, items: {type: string}}
        usage: {type: array, items: {$ref: "#/components/schemas/KeyUsage"}, description: The caller's own keys.}
        shared: {type: array, items: {$ref: "#/components/schemas/KeyUsage"}, description: "The other keys that it draws on, such as its org's."}
        refusals: {type: array, items: {$ref: "#/components/schemas/Refusal"}, description: "The last 5, newest first. The read-only token gets none."}
        changed:
          description: The keys that a reset or a credit gave something back to.
          type: array
          items: {type: object, properties: {rule: {type: string}, key: {type: string}}}
        fallback: {type: boolean, description: "The store is down, so the figures are one node's share."}
    Cause:
      allOf: [{$ref: "#/components/schemas/Wait"}]
      type: object
      required: [rule, code, summary]
      unevaluatedProperties: false
      properties:
        rule: {type: string}
        code: {type: string, examples: [RATE_LIMIT_EXCEEDED, BANNED, BLOCKED]}
        key: {type: string}
        summary: {type: string}
        only: {type: string, description: "Which requests it refuses, unless that is all of the caller's."}
        action:
          description: To clear the cause, POST the body to the path under /api/, or run the command.
          type: object
          required: [label, path, body, command]
          additionalProperties: false
          properties:
            label: {type: string}
            path: {type: string, enum: [reset, lift, temporary]}
            body: {type: object, additionalProperties: {type: string}}
            command: {type: string}
            others: {type: string, description: Whom else it affects.}
    KeyUsage:
      type: object
      required: [rule, key, limit, unlimited, banned, capacity, remaining, reset_after, left, over]
      additionalProperties: false
      properties:
        rule: {type: string}
        key: {type: string}
        limit: {type: string, examples: [5000/month]}
        unlimited: {type: boolean}
        banned: {type: boolean}
        capacity: {type: number}
        remaining: {type: number}
        top_up: {type: number, description: The part of remaining that is left of top-ups.}
        reset_after: {type: number, description: Seconds until all that is used is back.}
        left: {type: string, examples: ["5 of 5, plus 500 in top-ups"]}
        only: {type: string}
        over: {type: string, enum: [refuse, wait, degrade, shadow, exempt]}
    Refusal:
      description: It stands for the requests from since to at that were refused alike.
      type: object
      required: [since, at, node, code, summary]
      additionalProperties: false
      properties:
        since: {type: string, format: date-time}
        at: {type: string, format: date-time}
        node: {type: string}
        code: {type: string}
        summary: {type: string}
        address: {type: string}
        user: {type: string}
        request: {type: string, examples: ["GET /users/{id}"]}
    Found:
      type: object
      required: [accounts]
      additionalProperties: false
      properties:
        key: {$ref: "#/components/schemas/Key"}
        accounts:
          type: array
          items:
            description: The fields of an Account, and these.
            type: object
            required: [kind, name, stored, usage]
            properties:
              stored: {type: boolean, description: It is false for a name that has usage but no account.}
              usage_plan: {type: string, description: The plan that the usage assumes.}
              metered:
                description: What to ask /api/metered for.
                type: array
                items: {type: object, properties: {rule: {type: string}, key: {type: string}}}
    Imported:
      type: object
      required: [accounts, keys]
      additionalProperties: false
      properties:
        accounts: {type: integer}
        keys: {type: integer}
    Error:
      type: object
      required: [error]
      properties:
        error:
          type: object
          required: [code, message]
          properties:
            code: {type: string, examples: [BAD_REQUEST]}
            message: {type: string}
