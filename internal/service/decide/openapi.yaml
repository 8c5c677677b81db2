openapi: 3.1.0
info:
  title: Stint decisions
  version: "1"
  description: >-
    What "stint serve --decide" answers under /v1. A refusal is an answer, so it comes with status 200 and
    "allowed": false. Any other status means that the question was not decided, and spent nothing.
  license: {name: Apache-2.0, identifier: Apache-2.0}
servers:
  - url: http://127.0.0.1:8081
security:
  - {}
  - token: []
  - bearer: []
paths:
  /v1/allow:
    post:
      operationId: allow
      summary: Decide, and spend if every rule has room
      requestBody: {$ref: "#/components/requestBodies/Question"}
      responses:
        "200": {$ref: "#/components/responses/Decision"}
        default: {$ref: "#/components/responses/Error"}
  /v1/peek:
    post:
      operationId: peek
      summary: Say whether allow would pass, and spend nothing
      requestBody: {$ref: "#/components/requestBodies/Question"}
      responses:
        "200": {$ref: "#/components/responses/Decision"}
        default: {$ref: "#/components/responses/Error"}
  /v1/charge:
    post:
      operationId: charge
      summary: Spend a cost after the fact, even into debt
      description: A cost or a usage is required. Concurrency rules are left out.
      requestBody: {$ref: "#/components/requestBodies/Question"}
      responses:
        "200": {$ref: "#/components/responses/Decision"}
        default: {$ref: "#/components/responses/Error"}
  /v1/refund:
    post:
      operationId: refund
      summary: Give back a cost, up to what still counts
      description: A cost is required, and is positive. Concurrency rules are left out.
      requestBody: {$ref: "#/components/requestBodies/Question"}
      responses:
        "200": {$ref: "#/components/responses/Decision"}
        default: {$ref: "#/components/responses/Error"}
  /v1/end:
    post:
      operationId: end
      summary: End a ticket, to free its slots and settle its costs
      description: Send it to the server that issued the ticket, or with Redis to any server. It ends once.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Ending"}
      responses:
        "200":
          description: The ticket has ended.
          content:
            application/json:
              schema: {type: object}
        default: {$ref: "#/components/responses/Error"}
components:
  securitySchemes:
    token: {type: apiKey, in: header, name: Stint-Token}
    bearer: {type: http, scheme: bearer}
  requestBodies:
    Question:
      required: true
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Question"}
  responses:
    Decision:
      description: The decision, whether it admits or refuses.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Decision"}
    Error:
      description: >-
        400 BAD_REQUEST, 401 UNAUTHORIZED, 403 FORBIDDEN (the call has an Origin header), 404 UNKNOWN_RULE or
        UNKNOWN_TICKET, 405 METHOD_NOT_ALLOWED, 408 UNCLEAR_BODY (it came too slowly), 413 TOO_LARGE (over 4 MiB),
        500 INTERNAL_ERROR, 503 TOO_MANY_TICKETS, 503 STORE_UNAVAILABLE (send the end again) or 503 OVERLOADED (no memory is free for the body).
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
  schemas:
    Text:
      type: [string, number]
    Texts:
      oneOf:
        - $ref: "#/components/schemas/Text"
        - {type: array, items: {$ref: "#/components/schemas/Text"}}
    Cost:
      description: >-
        A number is in the unit of the rule that it is named for, and is otherwise a whole count. Text such as "$0.25" is
        money, and only rules in money take it. Money is rounded up to a millionth.
      type: [number, string]
      minimum: 0
      maximum: 1000000000000
      pattern: '^\$'
    Usage:
      description: "A call to a language model, which each rule with cost: llm counts in tokens or prices. A cost in the rule's unit wins over it."
      type: object
      additionalProperties: false
      properties:
        model: {type: string}
        input: {type: integer, format: int64, minimum: 0, maximum: 1000000000000, description: It leaves out what the other counts have.}
        cached_input: {type: integer, format: int64, minimum: 0, maximum: 1000000000000}
        cache_write: {type: integer, format: int64, minimum: 0, maximum: 1000000000000, description: It leaves out cache_write_1h.}
        cache_write_1h: {type: integer, format: int64, minimum: 0, maximum: 1000000000000}
        output: {type: integer, format: int64, minimum: 0, maximum: 1000000000000}
        audio_input: {type: integer, format: int64, minimum: 0, maximum: 1000000000000}
        cached_audio_input: {type: integer, format: int64, minimum: 0, maximum: 1000000000000}
        audio_output: {type: integer, format: int64, minimum: 0, maximum: 1000000000000}
        image_input: {type: integer, format: int64, minimum: 0, maximum: 1000000000000}
        cached_image_input: {type: integer, format: int64, minimum: 0, maximum: 1000000000000}
        image_output: {type: integer, format: int64, minimum: 0, maximum: 1000000000000}
        tier: {type: string, description: "As the provider names it, such as batch or priority."}
        region: {type: string}
        uses:
          description: "What has a fee, by the names of a price's fees, such as web_search."
          type: object
          additionalProperties: {type: integer, format: int64, minimum: 0, maximum: 1000000000000}
    Question:
      description: A request, named rules, or both. They are one decision, so if any is refused, none spends.
      type: object
      additionalProperties: false
      anyOf: [{required: [request]}, {required: [rules]}]
      properties:
        request: {$ref: "#/components/schemas/Request"}
        rules:
          type: array
          maxItems: 64
          items: {$ref: "#/components/schemas/NamedRule"}
        cost: {$ref: "#/components/schemas/Cost", description: In place of the cost of each rate rule.}
        usage: {$ref: "#/components/schemas/Usage"}
        ttl: {type: integer, minimum: 1, maximum: 3600, default: 300, description: Seconds until a ticket ends by itself.}
    Request:
      description: A request, which meets every rule that matches it.
      type: object
      additionalProperties: false
      properties:
        ip: {type: string, description: "Who connected to your service. If that is a trusted proxy, X-Forwarded-For in headers is read."}
        method: {type: string}
        host: {type: string}
        path: {type: string, description: "As it was sent, with its query."}
        headers: {type: object, maxProperties: 256, additionalProperties: {$ref: "#/components/schemas/Texts"}}
        body: {type: string, description: For rules that read a field of it or estimate its tokens.}
        user: {$ref: "#/components/schemas/Text", description: "With org and plan, the identity that your service has verified."}
        org: {$ref: "#/components/schemas/Text"}
        plan: {type: string}
        attrs: {type: object, maxProperties: 256, additionalProperties: {$ref: "#/components/schemas/Text"}}
    NamedRule:
      description: One rule by name. Its match, and the policy's exempt and block lists, are not consulted.
      type: object
      additionalProperties: false
      required: [rule]
      properties:
        rule: {type: string}
        key: {$ref: "#/components/schemas/Texts", description: A value for each part of the rule's "by". A global rule has none.}
        plan: {type: string}
        rate:
          $ref: "#/components/schemas/Text"
          description: In place of the key's allowance, for this question. It is written as under the rule's plans.
          examples: [5000/month, unlimited]
        cost: {$ref: "#/components/schemas/Cost"}
    Result:
      type: object
      required: [allowed]
      properties:
        allowed: {type: boolean}
        code: {type: string, description: Why it was refused., examples: [RATE_LIMIT_EXCEEDED]}
        rule: {type: string, description: The strictest rule.}
        limit: {type: number, description: What a fresh key has. Absent if no limit applied.}
        remaining: {type: number}
        money: {type: boolean, description: "The limit and what remains are money, in units such as 12.5."}
        resetAfterMs: {type: integer, format: int64, description: Until the limit is whole again.}
        retryAfter: {type: integer, format: int64, description: "Seconds, rounded up. Absent if allowed, or if no wait will help."}
        retryAfterMs: {type: integer, format: int64}
    Decision:
      allOf: [{$ref: "#/components/schemas/Result"}]
      unevaluatedProperties: false
      required: [headers]
      properties:
        status: {type: integer, description: The HTTP status with which to refuse your client.}
        message: {type: string, description: The text with which to refuse your client.}
        headers: {type: object, additionalProperties: {type: string}, description: "To add to your response, admitted or refused."}
        degraded: {type: array, items: {type: string}, description: "Rules that the request is over, but that let it in."}
        fallback: {type: boolean, description: "The store was down, and this server decided alone."}
        ticket: {type: string, description: "Present if the request holds a slot or a cost to settle. Send it to /v1/end."}
        ttl: {type: integer, description: Seconds until the ticket ends by itself.}
        results:
          description: For a question of several parts, each one's own result. The request's comes first.
          type: array
          items: {$ref: "#/components/schemas/Result"}
    Ending:
      type: object
      additionalProperties: false
      required: [ticket]
      properties:
        ticket: {type: string}
        status: {type: integer, minimum: 100, maximum: 599, description: "Of your response. Without it, a rule that counts failures counts this request."}
        cost: {$ref: "#/components/schemas/Cost", description: "The true cost, for rules that reserved one."}
        usage: {$ref: "#/components/schemas/Usage"}
        costs:
          description: The true cost under each of those rules, by its name. It wins over cost.
          type: object
          maxProperties: 64
          additionalProperties: {$ref: "#/components/schemas/Cost"}
        headers: {type: object, additionalProperties: {type: [string, array], items: {type: string}}, description: "Of your response, for a rule whose count tests one. Without them, it counts this request."}
        unreached: {type: boolean, description: "The work never began, so all that the request took goes back."}
    Error:
      type: object
      required: [error]
      properties:
        error:
          type: object
          required: [code, message]
          properties:
            code: {type: string}
            message: {type: string}
