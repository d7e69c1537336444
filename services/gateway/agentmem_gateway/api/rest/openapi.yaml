# openapi.py adds the schemas of memories, which it generates from the models in memory_json.py.
openapi: 3.1.0
info:
  title: AgentMem-KV gateway
  version: "1"
  description: Members that are not described here pass through, in both directions.
security:
  - {}
  - key: []
paths:
  /v1/chat/completions:
    post:
      summary: Answer a chat request, in OpenAI's protocol
      parameters: &headers
        - $ref: "#/components/parameters/mode"
        - {name: x-agentmem-scope, in: header, schema: &name {type: string, maxLength: 512}}
        - {name: x-agentmem-session, in: header, schema: *name}
        - {name: x-agentmem-visibility, in: header, schema: {type: string, enum: [shared, private]}}
        - {name: x-agentmem-inject, in: header, schema: {type: string, enum: ["true", "false"]}}
      requestBody: {$ref: "#/components/requestBodies/chat"}
      responses:
        "200":
          description: The reply, or with `stream` its chunks
          headers:
            x-agentmem-tokens-before: {required: true, schema: {type: integer}}
            x-agentmem-tokens-after: {required: true, schema: {type: integer}}
            x-agentmem-request-id: {required: true, schema: {type: string}}
            x-agentmem-trace-id: {required: true, schema: {type: string}}
            x-agentmem-conversation: {schema: {type: string}}
            x-agentmem-degraded: {schema: {type: string}}
          content:
            application/json: {schema: {$ref: "#/components/schemas/Completion"}}
            text/event-stream: {}
        4XX: &error {$ref: "#/components/responses/error"}
        5XX: *error
  /v1/assemble:
    post:
      summary: Give the request that would go to the engine
      parameters: *headers
      requestBody: {$ref: "#/components/requestBodies/chat"}
      responses:
        "200":
          description: The engine's request
          content:
            application/json:
              schema:
                type: object
                required: [request, tokens_before, tokens_after, references, degraded]
                properties:
                  request: {type: object}
                  tokens_before: {type: integer}
                  tokens_after: {type: integer}
                  references: &strings {type: array, items: {type: string}}
                  degraded: *strings
        4XX: *error
        5XX: *error
  /v1/refs/{hex}:
    parameters:
      - {name: hex, in: path, required: true, schema: {type: string, pattern: "^(mem://)?[0-9a-fA-F]{12,64}$"}}
    get:
      summary: Read an original, byte for byte
      responses:
        "200": {description: The original, content: {text/plain: {}}}
        4XX: *error
        5XX: *error
    delete:
      summary: Delete an original and all that quotes it. Needs an admin key
      responses: &deleted
        "204": {description: It is gone}
        4XX: *error
        5XX: *error
  /v1/conversations/{id}:
    delete:
      summary: Delete a conversation, its episodes, and the originals that nothing else reaches. Needs an admin key
      parameters: [{name: id, in: path, required: true, schema: {type: string, pattern: "^([0-9a-fA-F]{2}){8,32}$"}}]
      responses: *deleted
  /v1/tenant:
    delete:
      summary: Delete all that the key's tenant has stored. Needs an admin key
      responses: *deleted
  /v1/kv:
    get:
      summary: Report what the engines did with their KV cache. Needs an admin key
      parameters:
        - {name: since_ms, in: query, schema: &time {type: integer, minimum: 0, maximum: 999999999999999}}
        - {name: until_ms, in: query, schema: *time}
        - {name: window_s, in: query, schema: {type: integer, minimum: 1, maximum: 999999999999999}}
        - {name: points, in: query, schema: {type: integer, minimum: 0, maximum: 1000}}
      responses:
        "200":
          description: The figures. One that is not known is absent
          content: {application/json: {schema: {$ref: "#/components/schemas/KvReport"}}}
        4XX: *error
        5XX: *error
  /v1/memories:
    post:
      summary: Save a memory. It is searchable once this returns
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/NewMemory"}}}}
      responses: &memory
        "200":
          description: The memory as it is stored
          content: {application/json: {schema: &stored {$ref: "#/components/schemas/Memory"}}}
        4XX: *error
        5XX: *error
    get:
      summary: List a scope's memories, the latest first
      x-query: MemoryListing
      responses: &memories
        "200":
          description: The memories
          content:
            application/json:
              schema:
                type: object
                required: [memories]
                properties: {memories: {type: array, items: *stored}, next: {type: [string, "null"]}}
        4XX: *error
        5XX: *error
  /v1/memories/search:
    post:
      summary: Search a scope
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/MemorySearch"}}}}
      responses:
        "200":
          description: The best first
          content:
            application/json:
              schema:
                type: object
                required: [results]
                properties: {results: {type: array, items: {$ref: "#/components/schemas/MemoryHit"}}}
        4XX: *error
        5XX: *error
  /v1/memories/export:
    get:
      summary: Give all of a scope that the key may see, history included
      x-query: InScope
      responses: *memories
  /v1/memories/import:
    post:
      summary: Add all of these memories, or none
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/MemoryImport"}}}}
      responses:
        "200":
          description: How many were new, and how many the scope had already
          content:
            application/json:
              schema:
                type: object
                required: [imported, skipped]
                properties: {imported: {type: integer}, skipped: {type: integer}}
        4XX: *error
        5XX: *error
  /v1/memories/consolidate:
    post:
      summary: Distil a scope's new memories now
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Consolidation"}}}}
      responses:
        "200":
          description: What was made, what it cost, and what is left
          content:
            application/json:
              schema:
                type: object
                required: [memories, dropped, cost, pending, lag_ms]
                properties:
                  memories: {type: array, items: {$ref: "#/components/schemas/Memory"}}
                  dropped: {type: integer}
                  cost: {type: object, additionalProperties: {type: integer}}
                  pending: {type: integer}
                  lag_ms: {type: integer}
                  stopped: {type: [string, "null"]}
        4XX: *error
        5XX: *error
  /v1/memories/evict:
    post:
      summary: Evict a scope's least useful episodes, or say which would go
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Eviction"}}}}
      responses:
        "200":
          description: How many went and how many are left, and the first ids
          content:
            application/json:
              schema:
                type: object
                required: [evicted, kept, ids]
                properties: {evicted: {type: integer}, kept: {type: integer}, ids: {type: array, items: {type: string}}}
        4XX: *error
        5XX: *error
  /v1/memories/audit:
    get:
      summary: List a scope's changes, the oldest first
      x-query: TrailListing
      responses:
        "200":
          description: A page of the trail
          content:
            application/json:
              schema:
                type: object
                required: [events]
                properties:
                  events: {type: array, items: {$ref: "#/components/schemas/MemoryEvent"}}
                  next: {type: [string, "null"]}
        4XX: *error
        5XX: *error
  /v1/memories/{id}:
    parameters: [{name: id, in: path, required: true, schema: {type: string, pattern: "^[0-9a-f]{24}$"}}]
    get:
      summary: Read a memory
      responses: *memory
    patch:
      summary: Change a memory. With `version`, only if it is still at that version
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/MemoryChange"}}}}
      responses: *memory
    delete:
      summary: Delete a memory, and every stored prompt's quotation of it
      responses: *deleted
  /v1/webhooks/{tenant}/{id}/{secret}:
    post:
      summary: Pass a webhook checkpoint. It needs no key, and its body is ignored
      parameters:
        - {name: tenant, in: path, required: true, schema: {type: string}}
        - {name: id, in: path, required: true, schema: {type: string}}
        - {name: secret, in: path, required: true, schema: {type: string}}
      responses:
        "204": {description: The checkpoint passes once nothing blocks it}
        4XX: *error
        5XX: *error
  /mcp:
    post:
      summary: The Model Context Protocol, over streamable HTTP
      requestBody: {required: true, content: {application/json: {schema: {type: object}}}}
      responses:
        "200": {description: A JSON-RPC response}
        "202": {description: A notification was taken}
        4XX: {description: The gateway's error or the protocol's}
        5XX: *error
  /v1/models: &listing
    get:
      summary: Pass through to the engine
      responses: &passed
        "200": {description: The engine's answer}
        4XX: *error
        5XX: *error
  /v1/models/{model}:
    <<: *listing
    parameters: [{name: model, in: path, required: true, schema: {type: string}}]
  /v1/completions: &passing
    post:
      summary: Pass through to the engine, with the tenant's cache salt
      requestBody:
        required: true
        content:
          application/json: {schema: {type: object, properties: {cache_salt: &text {type: [string, "null"]}}}}
      responses: *passed
  /v1/embeddings: *passing
  /v1/responses:
    post:
      summary: Generate a reply in OpenAI's Responses protocol
      requestBody:
        required: true
        content:
          application/json: {schema: {type: object, properties: {cache_salt: *text}}}
      responses: *passed
  /v1/responses/{id}:
    parameters: [&response_id {name: id, in: path, required: true, schema: {type: string}}]
    get:
      summary: Give one of the caller's stored responses
      responses: &stored_answers
        "200": {description: The answer in OpenAI's shape}
        4XX: *error
        5XX: *error
    delete:
      summary: Delete one of the caller's stored responses
      responses: *stored_answers
  /v1/responses/{id}/input_items:
    get:
      summary: List a stored response's input, with what it inherited
      parameters:
        - *response_id
        - {name: order, in: query, schema: {type: string, enum: [asc, desc]}}
        - {name: after, in: query, schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 100}}
      responses: *stored_answers
  /v1/usage.csv:
    get:
      summary: Give the usage by day, owner and model, for a spreadsheet
      parameters:
        - {name: since, in: query, schema: {type: string}}
        - {name: until, in: query, schema: {type: string}}
      responses:
        "200": {description: The rows, content: {text/csv: {schema: {type: string}}}}
        4XX: *error
        5XX: *error
  /v1/messages:
    post:
      summary: Generate a reply in Anthropic's Messages protocol
      requestBody: &message_request
        required: true
        content:
          application/json: {schema: {type: object, properties: {cache_salt: *text}}}
      responses: &message_answers
        "200": {description: The answer in Anthropic's shape}
        4XX: *error
        5XX: *error
  /v1/messages/count_tokens:
    post:
      summary: Have the engine count the prompt that it would get
      requestBody: *message_request
      responses: *message_answers
  /v1/window:
    get:
      summary: Give a model's context window, or else the context budget
      parameters: [{name: model, in: query, description: By default the engine's first, schema: {type: string}}]
      responses:
        "200":
          description: The model's name and its window
          content:
            application/json:
              schema:
                type: object
                required: [model, window_tokens]
                properties: {model: {type: string}, window_tokens: {type: [integer, "null"]}}
        4XX: *error
        5XX: *error
  /metrics:
    get:
      summary: Give the metrics in Prometheus's format
      responses:
        "200": {description: The metrics, content: {text/plain: {}}}
        4XX: *error
  /health:
    get:
      summary: Answer once requests can be served
      security: []
      responses:
        "200":
          description: It is serving. With a full disk, `status` is degraded, and `reason` says so
          content: {application/json: {schema: {type: object, required: [status], properties: {status: {type: string}, reason: {type: string}}}}}
components:
  securitySchemes:
    key: {type: http, scheme: bearer}
  parameters:
    mode: {name: x-agentmem-mode, in: header, schema: {type: string, enum: [auto, always, canonical, "off"]}}
  requestBodies:
    chat:
      required: true
      content: {application/json: {schema: {$ref: "#/components/schemas/ChatRequest"}}}
  responses:
    error:
      description: An error in OpenAI's shape, or the engine's own. A 429 or a 503 has Retry-After
      content:
        application/json:
          schema:
            type: object
            properties:
              error: {type: object, required: [message], properties: {message: {type: string}, param: *text}}
  schemas:
    ChatRequest:
      type: object
      required: [messages]
      properties:
        model: *text
        messages: {type: array, minItems: 1, maxItems: 50000, items: {$ref: "#/components/schemas/Message"}}
        tools: {type: [array, "null"], maxItems: 2048, items: {$ref: "#/components/schemas/Tool"}}
        tool_choice: {type: [string, object, "null"]}
        stream: {type: [boolean, "null"]}
        stream_options: {type: [object, "null"]}
        n: &count {type: [integer, "null"], minimum: 1}
        max_tokens: *count
        max_completion_tokens: *count
        user: *text
        cache_salt: *text
    Message:
      type: object
      required: [role]
      properties:
        role: {type: string, examples: [system, user, assistant, tool]}
        content:
          type: [string, array, "null"]
          items: {type: [object, string], properties: {type: *text}}
        tool_call_id: *text
        tool_calls:
          type: [array, "null"]
          items:
            type: object
            properties:
              id: *text
              type: *text
              function:
                type: [object, "null"]
                required: [name]
                properties: {name: {type: string}, arguments: {type: [string, object, "null"]}}
    Tool:
      type: object
      properties:
        type: *text
        function:
          type: [object, "null"]
          required: [name]
          properties: {name: {type: string}, parameters: {type: [object, "null"]}}
    Completion:
      type: object
      required: [choices]
      properties:
        choices: {type: array, items: {type: object, required: [message]}}
        usage:
          type: [object, "null"]
          properties:
            agentmem:
              type: object
              required: [rounds, prompt_tokens, completion_tokens, tokens_before, tokens_after, degraded]
              properties:
                rounds: &integer {type: integer}
                prompt_tokens: *integer
                completion_tokens: *integer
                cached_tokens: *integer
                tokens_before: *integer
                tokens_after: *integer
                tokens_saved: *integer
                held_ms: *integer
                results:
                  description: How each long result since the model's last reply is shown.
                  type: array
                  items:
                    type: object
                    properties:
                      message: *integer
                      shown: {type: string, enum: [whole, compact, view, repeat]}
                      reason: {type: string}
                degraded: *strings
                folded: {type: boolean}
    KvReport:
      type: object
      required: [time_ms, engines]
      properties:
        time_ms: *integer
        engines:
          type: array
          items:
            type: object
            required: [name, state, series]
            properties:
              name: {type: string}
              state:
                type: object
                required: [sources]
                properties:
                  block_size_tokens: *integer
                  total_blocks: *integer
                  active_blocks: *integer
                  cached_blocks: *integer
                  cached_is_lower_bound: {type: boolean}
                  running_requests: *integer
                  waiting_requests: *integer
                  prefix_caching: {type: boolean}
                  sources: *strings
                  capacity_tokens: *integer
              window: {$ref: "#/components/schemas/KvWindow"}
              series: {type: array, items: {$ref: "#/components/schemas/KvWindow"}}
              groups:
                type: array
                items:
                  type: object
                  required: [index]
                  properties:
                    index: *integer
                    kind: {type: string}
                    sliding_window_tokens: *integer
                    cached_blocks: *integer
                    hit_blocks: *integer
              tiers:
                type: array
                items:
                  type: object
                  required: [name]
                  properties:
                    name: {type: string}
                    cached_blocks: *integer
                    hit_tokens: *integer
                    evicted_blocks: *integer
        pressure:
          type: object
          required: [active_conversations, held_tokens, wanted_tokens, under_pressure, reason]
          properties:
            active_conversations: *integer
            held_tokens: *integer
            wanted_tokens: *integer
            room_tokens: *integer
            conversations_that_fit: *integer
            conversations_that_fit_folded: *integer
            under_pressure: {type: boolean}
            budget_tokens: *integer
            reason: {type: string}
            evicted_prefill_tokens: *integer
            seats:
              type: array
              items:
                type: object
                properties:
                  tenant: {type: string}
                  owner: {type: string}
                  state: {type: string, enum: [running, idle, waiting]}
                  engine: {type: string}
                  tokens: *integer
                  for_ms: *integer
            waiting_requests: *integer
            requests: *integer
            held_requests: *integer
            held_ms: *integer
            longest_hold_ms: *integer
            peak_waiting_requests: *integer
            peak_wanted_tokens: *integer
            engines_needed: *integer
            overdue_requests: *integer
            refused_requests: *integer
    KvWindow:
      type: object
      required: [from_ms, to_ms]
      properties:
        from_ms: *integer
        to_ms: *integer
        prompt_tokens: *integer
        uncached_prefill_tokens: *integer
        prefix_queried_tokens: *integer
        prefix_hit_tokens: *integer
        preemptions: *integer
        ttft_mean_ms: &number {type: number}
        ttft_p50_ms: *number
        ttft_p95_ms: *number
        peak_active_blocks: *integer
        peak_source: {type: string, enum: [exact, sampled]}
