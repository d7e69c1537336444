components:
  parameters:
    mode:
      in: header
      name: x-agentmem-mode
      schema:
        enum:
        - auto
        - always
        - canonical
        - 'off'
        type: string
  requestBodies:
    chat:
      content:
        application/json:
          schema:
            $ref: '#/components/schemas/ChatRequest'
      required: true
  responses:
    error:
      content:
        application/json:
          schema:
            properties:
              error:
                properties:
                  message:
                    type: string
                  param: &id002
                    type:
                    - string
                    - 'null'
                required:
                - message
                type: object
            type: object
      description: An error in OpenAI's shape, or the engine's own. A 429 or a 503
        has Retry-After
  schemas:
    Action:
      properties:
        after:
          items: &id001
            type: string
          type: array
        at:
          type: string
        checkpoint:
          type: string
        claims:
          type: integer
        created_ms:
          type: integer
        delay_seconds:
          type: number
        description:
          type: string
        ended_ms:
          type: integer
        expires_ms:
          type: integer
        holder:
          type: string
        holder_owner:
          type: string
        id:
          type: string
        key:
          type: string
        owner:
          type: string
        priority:
          type: integer
        result:
          type: string
        scope:
          type: string
        status:
          type: string
        title:
          type: string
        token:
          type: integer
        webhook:
          type: string
      type: object
    Asset:
      properties:
        building_files:
          type: integer
        building_version:
          type: integer
        description:
          type: string
        error:
          type: string
        files:
          type: integer
        id:
          type: string
        indexed_files:
          type: integer
        kind:
          type: string
        name:
          type: string
        owner:
          type: string
        revision:
          type: string
        scope:
          type: string
        status:
          type: string
        version:
          type: integer
        visibility:
          type: string
        warnings:
          items: *id001
          type: array
      type: object
    AssetFile:
      properties:
        content:
          contentEncoding: base64
          type: string
        executable:
          type: boolean
        path:
          type: string
        sha256:
          type: string
      type: object
    AssetHit:
      properties:
        line:
          type: integer
        path:
          type: string
        score:
          type: number
        section:
          type: string
        text:
          type: string
      type: object
    AssetVersion:
      properties:
        author:
          type: string
        created_ms:
          type: integer
        description:
          type: string
        error:
          type: string
        files:
          type: integer
        revision:
          type: string
        status:
          type: string
        version:
          type: integer
        warnings:
          items: *id001
          type: array
      type: object
    BoundAsset:
      properties:
        name:
          type: string
        scope:
          type: string
      type: object
    ChatRequest:
      properties:
        cache_salt: *id002
        max_completion_tokens: &id003
          minimum: 1
          type:
          - integer
          - 'null'
        max_tokens: *id003
        messages:
          items:
            $ref: '#/components/schemas/Message'
          maxItems: 50000
          minItems: 1
          type: array
        model: *id002
        n: *id003
        stream:
          type:
          - boolean
          - 'null'
        stream_options:
          type:
          - object
          - 'null'
        tool_choice:
          type:
          - string
          - object
          - 'null'
        tools:
          items:
            $ref: '#/components/schemas/Tool'
          maxItems: 2048
          type:
          - array
          - 'null'
        user: *id002
      required:
      - messages
      type: object
    Completion:
      properties:
        choices:
          items:
            required:
            - message
            type: object
          type: array
        usage:
          properties:
            agentmem:
              properties:
                cached_tokens: &id004
                  type: integer
                completion_tokens: *id004
                degraded: &id005
                  items:
                    type: string
                  type: array
                folded:
                  type: boolean
                prompt_tokens: *id004
                results:
                  description: How each long result since the model's last reply is
                    shown.
                  items:
                    properties:
                      message: *id004
                      reason:
                        type: string
                      shown:
                        enum:
                        - whole
                        - compact
                        - view
                        - repeat
                        type: string
                    type: object
                  type: array
                rounds: *id004
                tokens_after: *id004
                tokens_before: *id004
              required:
              - rounds
              - prompt_tokens
              - completion_tokens
              - tokens_before
              - tokens_after
              - degraded
              type: object
          type:
          - object
          - 'null'
      required:
      - choices
      type: object
    Consolidation:
      additionalProperties: false
      properties:
        rebuild:
          type: boolean
        scope:
          maxLength: 512
          minLength: 1
          type: string
      required:
      - scope
      title: Consolidation
      type: object
    DeleteActionResponse:
      properties: {}
      type: object
    DeleteAssetResponse:
      properties: {}
      type: object
    DeleteLoadoutResponse:
      properties: {}
      type: object
    DeleteRoutineResponse:
      properties: {}
      type: object
    DeleteSignalResponse:
      properties: {}
      type: object
    Eviction:
      additionalProperties: false
      properties:
        cap:
          minimum: 1
          type: integer
        dry_run:
          type: boolean
        scope:
          maxLength: 512
          minLength: 1
          type: string
      required:
      - scope
      title: Eviction
      type: object
    ExplainAssetResponse:
      properties:
        steps:
          items:
            $ref: '#/components/schemas/ExplainedStep'
          type: array
        stops_at:
          type: string
      type: object
    ExplainedStep:
      properties:
        ok:
          type: boolean
        reason:
          type: string
        step:
          type: string
      type: object
    FeedItem:
      properties:
        agent:
          type: string
        id:
          type: string
        kind:
          type: string
        owner:
          type: string
        text:
          type: string
        time_ms:
          type: integer
      type: object
    FindSymbolsResponse:
      properties:
        complete:
          type: boolean
        matched:
          items: *id001
          type: array
        revision:
          type: string
        symbols:
          items:
            $ref: '#/components/schemas/Symbol'
          type: array
        version:
          type: integer
      type: object
    GetFeedResponse:
      properties:
        items:
          items:
            $ref: '#/components/schemas/FeedItem'
          type: array
      type: object
    GetPageResponse:
      properties:
        backlinks:
          items: *id001
          type: array
        links:
          items: *id001
          type: array
        path:
          type: string
        sections:
          items:
            $ref: '#/components/schemas/PageSection'
          type: array
        title:
          type: string
      type: object
    ImportedMemory:
      additionalProperties: false
      properties:
        confidence:
          maximum: 1
          minimum: 0
          type: number
        conflicts_with:
          items:
            pattern: ^[0-9a-f]{24}$
            type: string
          type: array
        derived_from:
          items:
            pattern: ^[0-9a-f]{24}$
            type: string
          type: array
        expires_at:
          description: ISO 8601 or Unix seconds
          examples:
          - '2026-03-01T09:30:00Z'
          type:
          - string
          - number
        form:
          maxLength: 512
          type: string
        id:
          pattern: ^[0-9a-f]{24}$
          type: string
        importance:
          maximum: 1
          minimum: 0
          type: number
        key:
          maxLength: 512
          type: string
        kind:
          enum:
          - episode
          - fact
          - procedure
          type: string
        outdated_by:
          items:
            pattern: ^[0-9a-f]{24}$
            type: string
          type: array
        owner:
          maxLength: 512
          type: string
        pinned_for:
          items:
            maxLength: 512
            type: string
          maxItems: 32
          type: array
        quote:
          maxLength: 512
          type: string
        relation:
          maxLength: 512
          type: string
        scope:
          maxLength: 512
          minLength: 1
          type: string
        session:
          maxLength: 512
          type: string
        several:
          type: boolean
        source:
          $ref: '#/components/schemas/MemorySource'
        subject:
          maxLength: 512
          type: string
        superseded_by:
          pattern: ^[0-9a-f]{24}$
          type: string
        tags:
          items:
            maxLength: 512
            type: string
          maxItems: 32
          type: array
        text:
          minLength: 1
          type: string
        time:
          description: ISO 8601 or Unix seconds
          examples:
          - '2026-03-01T09:30:00Z'
          type:
          - string
          - number
        trigger:
          $ref: '#/components/schemas/Trigger'
        valid_from:
          description: ISO 8601 or Unix seconds
          examples:
          - '2026-03-01T09:30:00Z'
          type:
          - string
          - number
        valid_to:
          description: ISO 8601 or Unix seconds
          examples:
          - '2026-03-01T09:30:00Z'
          type:
          - string
          - number
        value:
          type: string
        version:
          minimum: 1
          type: integer
        visibility:
          enum:
          - shared
          - private
          type: string
      required:
      - scope
      title: ImportedMemory
      type: object
    KvReport:
      properties:
        engines:
          items:
            properties:
              groups:
                items:
                  properties:
                    cached_blocks: *id004
                    hit_blocks: *id004
                    index: *id004
                    kind:
                      type: string
                    sliding_window_tokens: *id004
                  required:
                  - index
                  type: object
                type: array
              name:
                type: string
              series:
                items:
                  $ref: '#/components/schemas/KvWindow'
                type: array
              state:
                properties:
                  active_blocks: *id004
                  block_size_tokens: *id004
                  cached_blocks: *id004
                  cached_is_lower_bound:
                    type: boolean
                  capacity_tokens: *id004
                  prefix_caching:
                    type: boolean
                  running_requests: *id004
                  sources: *id005
                  total_blocks: *id004
                  waiting_requests: *id004
                required:
                - sources
                type: object
              tiers:
                items:
                  properties:
                    cached_blocks: *id004
                    evicted_blocks: *id004
                    hit_tokens: *id004
                    name:
                      type: string
                  required:
                  - name
                  type: object
                type: array
              window:
                $ref: '#/components/schemas/KvWindow'
            required:
            - name
            - state
            - series
            type: object
          type: array
        pressure:
          properties:
            active_conversations: *id004
            budget_tokens: *id004
            conversations_that_fit: *id004
            conversations_that_fit_folded: *id004
            evicted_prefill_tokens: *id004
            held_tokens: *id004
            reason:
              type: string
            room_tokens: *id004
            under_pressure:
              type: boolean
            wanted_tokens: *id004
          required:
          - active_conversations
          - held_tokens
          - wanted_tokens
          - under_pressure
          - reason
          type: object
        time_ms: *id004
      required:
      - time_ms
      - engines
      type: object
    KvWindow:
      properties:
        from_ms: *id004
        peak_active_blocks: *id004
        peak_source:
          enum:
          - exact
          - sampled
          type: string
        preemptions: *id004
        prefix_hit_tokens: *id004
        prefix_queried_tokens: *id004
        prompt_tokens: *id004
        to_ms: *id004
        ttft_mean_ms: &id006
          type: number
        ttft_p50_ms: *id006
        ttft_p95_ms: *id006
        uncached_prefill_tokens: *id004
      required:
      - from_ms
      - to_ms
      type: object
    Lease:
      properties:
        expires_ms:
          type: integer
        holder:
          type: string
        holder_owner:
          type: string
        name:
          type: string
        scope:
          type: string
        token:
          type: integer
      type: object
    ListActionsResponse:
      properties:
        actions:
          items:
            $ref: '#/components/schemas/Action'
          type: array
        next:
          type: integer
      type: object
    ListAssetFilesResponse:
      properties:
        files:
          items:
            $ref: '#/components/schemas/AssetFile'
          type: array
      type: object
    ListAssetVersionsResponse:
      properties:
        versions:
          items:
            $ref: '#/components/schemas/AssetVersion'
          type: array
      type: object
    ListAssetsResponse:
      properties:
        assets:
          items:
            $ref: '#/components/schemas/Asset'
          type: array
      type: object
    ListLeasesResponse:
      properties:
        leases:
          items:
            $ref: '#/components/schemas/Lease'
          type: array
      type: object
    ListLoadoutsResponse:
      properties:
        loadouts:
          items:
            $ref: '#/components/schemas/Loadout'
          type: array
      type: object
    ListRoutinesResponse:
      properties:
        routines:
          items:
            $ref: '#/components/schemas/Routine'
          type: array
      type: object
    ListSkillProposalsResponse:
      properties:
        proposals:
          items:
            $ref: '#/components/schemas/SkillProposal'
          type: array
      type: object
    Loadout:
      properties:
        assets:
          items:
            $ref: '#/components/schemas/BoundAsset'
          type: array
        budget_tokens:
          type: integer
        daily_tokens:
          type: integer
        model:
          type: string
        owner:
          type: string
        scopes:
          items: *id001
          type: array
        spent_tokens:
          type: integer
      type: object
    Memory:
      properties:
        confidence:
          type: number
        conflicts_with:
          items:
            pattern: ^[0-9a-f]{24}$
            type: string
          type: array
        derived_from:
          items:
            pattern: ^[0-9a-f]{24}$
            type: string
          type: array
        expires_at:
          type: string
        form:
          type: string
        id:
          pattern: ^[0-9a-f]{24}$
          type: string
        importance:
          type: number
        key:
          anyOf:
          - type: string
          - type: 'null'
        kind:
          enum:
          - episode
          - fact
          - procedure
          type: string
        outdated_by:
          items:
            pattern: ^[0-9a-f]{24}$
            type: string
          type: array
        owner:
          type: string
        pinned_for:
          items:
            maxLength: 512
            type: string
          maxItems: 32
          type: array
        quote:
          type: string
        relation:
          type: string
        scope:
          maxLength: 512
          minLength: 1
          type: string
        session:
          anyOf:
          - type: string
          - type: 'null'
        several:
          type: boolean
        source:
          additionalProperties:
            type: string
          type: object
        subject:
          type: string
        superseded_by:
          anyOf:
          - type: string
          - type: 'null'
        tags:
          items:
            maxLength: 512
            type: string
          maxItems: 32
          type: array
        text:
          type: string
        time:
          type: string
        trigger:
          additionalProperties:
            type: string
          type: object
        valid_from:
          type: string
        valid_to:
          type: string
        value:
          type: string
        version:
          type: integer
        visibility:
          enum:
          - shared
          - private
          type: string
      required:
      - id
      - scope
      - text
      - session
      - time
      - kind
      - tags
      - key
      - owner
      - visibility
      - pinned_for
      - version
      - superseded_by
      - source
      title: Memory
      type: object
    MemoryChange:
      additionalProperties: false
      properties:
        expires_at:
          description: ISO 8601 or Unix seconds
          examples:
          - '2026-03-01T09:30:00Z'
          type:
          - string
          - number
        importance:
          maximum: 1
          minimum: 0
          type: number
        kind:
          enum:
          - episode
          - fact
          - procedure
          type: string
        pinned_for:
          items:
            maxLength: 512
            type: string
          maxItems: 32
          type: array
        session:
          maxLength: 512
          type: string
        tags:
          items:
            maxLength: 512
            type: string
          maxItems: 32
          type: array
        text:
          minLength: 1
          type: string
        time:
          description: ISO 8601 or Unix seconds
          examples:
          - '2026-03-01T09:30:00Z'
          type:
          - string
          - number
        trigger:
          $ref: '#/components/schemas/Trigger'
        value:
          maxLength: 512
          type: string
        version:
          minimum: 1
          type: integer
        visibility:
          enum:
          - shared
          - private
          type: string
      title: MemoryChange
      type: object
    MemoryEvent:
      properties:
        action:
          type: string
        actor:
          type: string
        id:
          type: string
        time:
          type: string
        version:
          type: integer
      required:
      - id
      - action
      - actor
      - time
      - version
      title: MemoryEvent
      type: object
    MemoryHit:
      properties:
        confidence:
          type: number
        conflicts_with:
          items:
            pattern: ^[0-9a-f]{24}$
            type: string
          type: array
        derived_from:
          items:
            pattern: ^[0-9a-f]{24}$
            type: string
          type: array
        expires_at:
          type: string
        form:
          type: string
        id:
          pattern: ^[0-9a-f]{24}$
          type: string
        importance:
          type: number
        key:
          anyOf:
          - type: string
          - type: 'null'
        kind:
          enum:
          - episode
          - fact
          - procedure
          type: string
        outdated_by:
          items:
            pattern: ^[0-9a-f]{24}$
            type: string
          type: array
        owner:
          type: string
        pinned_for:
          items:
            maxLength: 512
            type: string
          maxItems: 32
          type: array
        quote:
          type: string
        relation:
          type: string
        scope:
          maxLength: 512
          minLength: 1
          type: string
        score:
          type: number
        session:
          anyOf:
          - type: string
          - type: 'null'
        several:
          type: boolean
        source:
          additionalProperties:
            type: string
          type: object
        subject:
          type: string
        superseded_by:
          anyOf:
          - type: string
          - type: 'null'
        tags:
          items:
            maxLength: 512
            type: string
          maxItems: 32
          type: array
        text:
          type: string
        time:
          type: string
        trigger:
          additionalProperties:
            type: string
          type: object
        valid_from:
          type: string
        valid_to:
          type: string
        value:
          type: string
        version:
          type: integer
        visibility:
          enum:
          - shared
          - private
          type: string
      required:
      - id
      - scope
      - text
      - session
      - time
      - kind
      - tags
      - key
      - owner
      - visibility
      - pinned_for
      - version
      - superseded_by
      - source
      - score
      title: MemoryHit
      type: object
    MemoryImport:
      additionalProperties: false
      properties:
        memories:
          items:
            $ref: '#/components/schemas/ImportedMemory'
          maxItems: 100000
          type: array
      required:
      - memories
      title: MemoryImport
      type: object
    MemorySearch:
      additionalProperties: false
      properties:
        all_owners:
          type: boolean
        as_of:
          description: ISO 8601 or Unix seconds
          examples:
          - '2026-03-01T09:30:00Z'
          type:
          - string
          - number
        history:
          type: boolean
        kind:
          anyOf:
          - enum:
            - episode
            - fact
            - procedure
            - summary
            - profile
            type: string
          - items:
              enum:
              - episode
              - fact
              - procedure
              - summary
              - profile
              type: string
            type: array
        limit:
          maximum: 100
          minimum: 1
          type: integer
        per_session:
          minimum: 1
          type: integer
        query:
          minLength: 1
          type: string
        recency:
          type: boolean
        scope:
          maxLength: 512
          minLength: 1
          type: string
        session:
          maxLength: 512
          type: string
        since:
          description: ISO 8601 or Unix seconds
          examples:
          - '2026-03-01T09:30:00Z'
          type:
          - string
          - number
        streams:
          items:
            enum:
            - lexical
            - dense
            - graph
            type: string
          type: array
        tags:
          items:
            maxLength: 512
            type: string
          maxItems: 32
          type: array
        until:
          description: ISO 8601 or Unix seconds
          examples:
          - '2026-03-01T09:30:00Z'
          type:
          - string
          - number
      required:
      - scope
      - query
      title: MemorySearch
      type: object
    MemorySource:
      additionalProperties: false
      properties:
        conversation:
          type: string
        node:
          type: string
        reference:
          type: string
        request_id:
          type: string
      title: MemorySource
      type: object
    Message:
      properties:
        content:
          items:
            properties:
              type: *id002
            type:
            - object
            - string
          type:
          - string
          - array
          - 'null'
        role:
          examples:
          - system
          - user
          - assistant
          - tool
          type: string
        tool_call_id: *id002
        tool_calls:
          items:
            properties:
              function:
                properties:
                  arguments:
                    type:
                    - string
                    - object
                    - 'null'
                  name:
                    type: string
                required:
                - name
                type:
                - object
                - 'null'
              id: *id002
              type: *id002
            type: object
          type:
          - array
          - 'null'
      required:
      - role
      type: object
    NewMemory:
      additionalProperties: false
      properties:
        confidence:
          maximum: 1
          minimum: 0
          type: number
        expires_at:
          description: ISO 8601 or Unix seconds
          examples:
          - '2026-03-01T09:30:00Z'
          type:
          - string
          - number
        importance:
          maximum: 1
          minimum: 0
          type: number
        key:
          maxLength: 512
          type: string
        kind:
          enum:
          - episode
          - fact
          - procedure
          type: string
        owner:
          maxLength: 512
          type: string
        pinned_for:
          items:
            maxLength: 512
            type: string
          maxItems: 32
          type: array
        relation:
          maxLength: 512
          type: string
        scope:
          maxLength: 512
          minLength: 1
          type: string
        session:
          maxLength: 512
          type: string
        several:
          type: boolean
        subject:
          maxLength: 512
          type: string
        tags:
          items:
            maxLength: 512
            type: string
          maxItems: 32
          type: array
        text:
          minLength: 1
          type: string
        time:
          description: ISO 8601 or Unix seconds
          examples:
          - '2026-03-01T09:30:00Z'
          type:
          - string
          - number
        trigger:
          $ref: '#/components/schemas/Trigger'
        value:
          maxLength: 512
          type: string
        visibility:
          enum:
          - shared
          - private
          type: string
      required:
      - scope
      title: NewMemory
      type: object
    ObserveResponse:
      properties:
        captured:
          type: integer
        context:
          type: string
        episodes:
          items: *id001
          type: array
        quoted:
          items: *id001
          type: array
      type: object
    ObservedMessage:
      properties:
        arguments:
          type: string
        call_id:
          type: string
        role:
          type: string
        text:
          type: string
        time_ms:
          type: integer
        tool:
          type: string
      type: object
    PageSection:
      properties:
        level:
          type: integer
        line:
          type: integer
        title:
          type: string
      type: object
    Problem:
      properties:
        problem:
          type: string
        remedy:
          type: string
        scope:
          type: string
      type: object
    PutAssetResponse:
      properties:
        asset:
          $ref: '#/components/schemas/Asset'
        missing:
          items: *id001
          type: array
        unchanged:
          type: boolean
      type: object
    ReadAssetResponse:
      properties:
        text:
          type: string
      type: object
    ReadSignalsResponse:
      properties:
        cursor:
          type: integer
        signals:
          items:
            $ref: '#/components/schemas/Signal'
          type: array
      type: object
    Receipt:
      properties:
        agent:
          type: string
        owner:
          type: string
      type: object
    ReleaseLeaseResponse:
      properties: {}
      type: object
    Routine:
      properties:
        actions:
          items:
            $ref: '#/components/schemas/Action'
          type: array
        name:
          type: string
        scope:
          type: string
      type: object
    RunCheckupResponse:
      properties:
        problems:
          items:
            $ref: '#/components/schemas/Problem'
          type: array
      type: object
    RunRoutineResponse:
      properties:
        actions:
          items:
            $ref: '#/components/schemas/Action'
          type: array
      type: object
    SearchAssetResponse:
      properties:
        results:
          items:
            $ref: '#/components/schemas/AssetHit'
          type: array
        version:
          type: integer
      type: object
    Signal:
      properties:
        agent:
          type: string
        cursor:
          type: integer
        id:
          type: string
        key:
          type: string
        owner:
          type: string
        receipts:
          items:
            $ref: '#/components/schemas/Receipt'
          type: array
        scope:
          type: string
        text:
          type: string
        thread:
          type: string
        time_ms:
          type: integer
        to:
          type: string
        to_owner:
          type: string
      type: object
    SkillProposal:
      properties:
        id:
          type: string
        name:
          type: string
        text:
          type: string
      type: object
    Symbol:
      properties:
        distance:
          type: integer
        exact:
          type: boolean
        kind:
          type: string
        line:
          type: integer
        name:
          type: string
        path:
          type: string
        signature:
          type: string
      type: object
    Tool:
      properties:
        function:
          properties:
            name:
              type: string
            parameters:
              type:
              - object
              - 'null'
          required:
          - name
          type:
          - object
          - 'null'
        type: *id002
      type: object
    Trigger:
      additionalProperties: false
      properties:
        pattern:
          maxLength: 512
          type: string
        tool:
          maxLength: 512
          type: string
      title: Trigger
      type: object
  securitySchemes:
    key:
      scheme: bearer
      type: http
info:
  description: Members that are not described here pass through, in both directions.
  title: AgentMem-KV gateway
  version: '1'
openapi: 3.1.0
paths:
  /health:
    get:
      responses:
        '200':
          content:
            application/json:
              schema:
                properties:
                  reason:
                    type: string
                  status:
                    type: string
                required:
                - status
                type: object
          description: It is serving. With a full disk, `status` is degraded, and
            `reason` says so
      security: []
      summary: Answer once requests can be served
  /mcp:
    post:
      requestBody:
        content:
          application/json:
            schema:
              type: object
        required: true
      responses:
        '200':
          description: A JSON-RPC response
        '202':
          description: A notification was taken
        4XX:
          description: The gateway's error or the protocol's
        5XX: &id007
          $ref: '#/components/responses/error'
      summary: The Model Context Protocol, over streamable HTTP
  /metrics:
    get:
      responses:
        '200':
          content:
            text/plain: {}
          description: The metrics
        4XX: *id007
      summary: Give the metrics in Prometheus's format
  /v1/actions:
    get:
      parameters:
      - in: query
        name: scope
        schema:
          type: string
      - in: query
        name: status
        schema:
          type: string
      - in: query
        name: limit
        schema:
          type: integer
      - in: query
        name: before
        schema:
          type: integer
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ListActionsResponse'
          description: The answer
        '204':
          description: Nothing
        4XX: &id008
          $ref: '#/components/responses/error'
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.TeamworkService.ListActions
    post:
      parameters: []
      requestBody:
        content:
          application/json:
            schema:
              properties:
                after:
                  items: *id001
                  type: array
                at:
                  type: string
                checkpoint:
                  type: string
                claims:
                  type: integer
                created_ms:
                  type: integer
                delay_seconds:
                  type: number
                description:
                  type: string
                ended_ms:
                  type: integer
                expires_ms:
                  type: integer
                holder:
                  type: string
                holder_owner:
                  type: string
                id:
                  type: string
                key:
                  type: string
                owner:
                  type: string
                priority:
                  type: integer
                result:
                  type: string
                scope:
                  type: string
                status:
                  type: string
                title:
                  type: string
                token:
                  type: integer
                webhook:
                  type: string
              type: object
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Action'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.TeamworkService.CreateAction
  /v1/actions/claim:
    post:
      parameters: []
      requestBody:
        content:
          application/json:
            schema:
              properties:
                agent:
                  type: string
                id:
                  type: string
                scope:
                  type: string
                ttl_seconds:
                  type: number
                wait:
                  type: number
              type: object
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Action'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.TeamworkService.ClaimAction
  /v1/actions/{id}:
    delete:
      parameters:
      - in: path
        name: id
        required: true
        schema:
          type: string
      - in: query
        name: scope
        schema:
          type: string
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/DeleteActionResponse'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.TeamworkService.DeleteAction
    get:
      parameters:
      - in: path
        name: id
        required: true
        schema:
          type: string
      - in: query
        name: scope
        schema:
          type: string
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Action'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.TeamworkService.GetAction
    patch:
      parameters:
      - in: path
        name: id
        required: true
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              properties:
                after:
                  items: *id001
                  type: array
                description:
                  type: string
                not_after:
                  items: *id001
                  type: array
                priority:
                  type: integer
                scope:
                  type: string
                status:
                  type: string
                title:
                  type: string
              type: object
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Action'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.TeamworkService.UpdateAction
  /v1/actions/{id}/complete:
    post:
      parameters:
      - in: path
        name: id
        required: true
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              properties:
                agent:
                  type: string
                failed:
                  type: boolean
                result:
                  type: string
                scope:
                  type: string
                token:
                  type: integer
              type: object
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Action'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.TeamworkService.CompleteAction
  /v1/actions/{id}/release:
    post:
      parameters:
      - in: path
        name: id
        required: true
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              properties:
                agent:
                  type: string
                scope:
                  type: string
                token:
                  type: integer
              type: object
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Action'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.TeamworkService.ReleaseAction
  /v1/actions/{id}/renew:
    post:
      parameters:
      - in: path
        name: id
        required: true
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              properties:
                agent:
                  type: string
                scope:
                  type: string
                token:
                  type: integer
                ttl_seconds:
                  type: number
              type: object
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Action'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.TeamworkService.RenewAction
  /v1/assemble:
    post:
      parameters: &id010
      - $ref: '#/components/parameters/mode'
      - in: header
        name: x-agentmem-scope
        schema: &id009
          maxLength: 512
          type: string
      - in: header
        name: x-agentmem-session
        schema: *id009
      - in: header
        name: x-agentmem-visibility
        schema:
          enum:
          - shared
          - private
          type: string
      - in: header
        name: x-agentmem-inject
        schema:
          enum:
          - 'true'
          - 'false'
          type: string
      requestBody:
        $ref: '#/components/requestBodies/chat'
      responses:
        '200':
          content:
            application/json:
              schema:
                properties:
                  degraded: *id005
                  references: *id005
                  request:
                    type: object
                  tokens_after:
                    type: integer
                  tokens_before:
                    type: integer
                required:
                - request
                - tokens_before
                - tokens_after
                - references
                - degraded
                type: object
          description: The engine's request
        4XX: *id007
        5XX: *id007
      summary: Give the request that would go to the engine
  /v1/assets:
    get:
      parameters:
      - in: query
        name: scope
        schema:
          type: string
      - in: query
        name: all_owners
        schema:
          type: boolean
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ListAssetsResponse'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.AssetService.ListAssets
  /v1/assets/{name}:
    delete:
      parameters:
      - in: path
        name: name
        required: true
        schema:
          type: string
      - in: query
        name: scope
        schema:
          type: string
      - in: query
        name: owner
        schema:
          type: string
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/DeleteAssetResponse'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.AssetService.DeleteAsset
    get:
      parameters:
      - in: path
        name: name
        required: true
        schema:
          type: string
      - in: query
        name: scope
        schema:
          type: string
      - in: query
        name: owner
        schema:
          type: string
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Asset'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.AssetService.GetAsset
    patch:
      parameters:
      - in: path
        name: name
        required: true
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              properties:
                archived:
                  type: boolean
                owner:
                  type: string
                scope:
                  type: string
                version:
                  type: integer
                visibility:
                  type: string
              type: object
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Asset'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.AssetService.UpdateAsset
    put:
      parameters:
      - in: path
        name: name
        required: true
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              properties:
                files:
                  items:
                    $ref: '#/components/schemas/AssetFile'
                  type: array
                kind:
                  type: string
                owner:
                  type: string
                revision:
                  type: string
                scope:
                  type: string
                visibility:
                  type: string
                wait:
                  type: number
              type: object
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/PutAssetResponse'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.AssetService.PutAsset
  /v1/assets/{name}/callees:
    get:
      parameters:
      - in: path
        name: name
        required: true
        schema:
          type: string
      - in: query
        name: scope
        schema:
          type: string
      - in: query
        name: owner
        schema:
          type: string
      - in: query
        name: symbol
        schema:
          type: string
      - in: query
        name: limit
        schema:
          type: integer
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/FindSymbolsResponse'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.AssetService.FindSymbols
  /v1/assets/{name}/callers:
    get:
      parameters:
      - in: path
        name: name
        required: true
        schema:
          type: string
      - in: query
        name: scope
        schema:
          type: string
      - in: query
        name: owner
        schema:
          type: string
      - in: query
        name: symbol
        schema:
          type: string
      - in: query
        name: limit
        schema:
          type: integer
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/FindSymbolsResponse'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.AssetService.FindSymbols
  /v1/assets/{name}/definitions:
    get:
      parameters:
      - in: path
        name: name
        required: true
        schema:
          type: string
      - in: query
        name: scope
        schema:
          type: string
      - in: query
        name: owner
        schema:
          type: string
      - in: query
        name: symbol
        schema:
          type: string
      - in: query
        name: limit
        schema:
          type: integer
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/FindSymbolsResponse'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.AssetService.FindSymbols
  /v1/assets/{name}/explain:
    get:
      parameters:
      - in: path
        name: name
        required: true
        schema:
          type: string
      - in: query
        name: scope
        schema:
          type: string
      - in: query
        name: owner
        schema:
          type: string
      - in: query
        name: agent_scope
        schema:
          type: string
      - in: query
        name: query
        schema:
          type: string
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ExplainAssetResponse'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.AssetService.ExplainAsset
  /v1/assets/{name}/files:
    get:
      parameters:
      - in: path
        name: name
        required: true
        schema:
          type: string
      - in: query
        name: scope
        schema:
          type: string
      - in: query
        name: owner
        schema:
          type: string
      - in: query
        name: version
        schema:
          type: integer
      - in: query
        name: path
        schema:
          type: string
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ListAssetFilesResponse'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.AssetService.ListAssetFiles
  /v1/assets/{name}/impact:
    get:
      parameters:
      - in: path
        name: name
        required: true
        schema:
          type: string
      - in: query
        name: scope
        schema:
          type: string
      - in: query
        name: owner
        schema:
          type: string
      - in: query
        name: symbol
        schema:
          type: string
      - in: query
        name: limit
        schema:
          type: integer
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/FindSymbolsResponse'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.AssetService.FindSymbols
  /v1/assets/{name}/importers:
    get:
      parameters:
      - in: path
        name: name
        required: true
        schema:
          type: string
      - in: query
        name: scope
        schema:
          type: string
      - in: query
        name: owner
        schema:
          type: string
      - in: query
        name: symbol
        schema:
          type: string
      - in: query
        name: limit
        schema:
          type: integer
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/FindSymbolsResponse'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.AssetService.FindSymbols
  /v1/assets/{name}/imports:
    get:
      parameters:
      - in: path
        name: name
        required: true
        schema:
          type: string
      - in: query
        name: scope
        schema:
          type: string
      - in: query
        name: owner
        schema:
          type: string
      - in: query
        name: symbol
        schema:
          type: string
      - in: query
        name: limit
        schema:
          type: integer
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/FindSymbolsResponse'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.AssetService.FindSymbols
  /v1/assets/{name}/map:
    get:
      parameters:
      - in: path
        name: name
        required: true
        schema:
          type: string
      - in: query
        name: scope
        schema:
          type: string
      - in: query
        name: owner
        schema:
          type: string
      - in: query
        name: symbol
        schema:
          type: string
      - in: query
        name: limit
        schema:
          type: integer
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/FindSymbolsResponse'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.AssetService.FindSymbols
  /v1/assets/{name}/page:
    get:
      parameters:
      - in: path
        name: name
        required: true
        schema:
          type: string
      - in: query
        name: scope
        schema:
          type: string
      - in: query
        name: owner
        schema:
          type: string
      - in: query
        name: path
        schema:
          type: string
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/GetPageResponse'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.AssetService.GetPage
  /v1/assets/{name}/read:
    get:
      parameters:
      - in: path
        name: name
        required: true
        schema:
          type: string
      - in: query
        name: scope
        schema:
          type: string
      - in: query
        name: owner
        schema:
          type: string
      - in: query
        name: path
        schema:
          type: string
      - in: query
        name: query
        schema:
          type: string
      - in: query
        name: grep
        schema:
          type: string
      - in: query
        name: lines
        schema:
          type: string
      - in: query
        name: offset
        schema:
          type: integer
      - in: query
        name: budget_tokens
        schema:
          type: integer
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ReadAssetResponse'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.AssetService.ReadAsset
  /v1/assets/{name}/search:
    get:
      parameters:
      - in: path
        name: name
        required: true
        schema:
          type: string
      - in: query
        name: scope
        schema:
          type: string
      - in: query
        name: owner
        schema:
          type: string
      - in: query
        name: query
        schema:
          type: string
      - in: query
        name: limit
        schema:
          type: integer
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/SearchAssetResponse'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.AssetService.SearchAsset
  /v1/assets/{name}/versions:
    get:
      parameters:
      - in: path
        name: name
        required: true
        schema:
          type: string
      - in: query
        name: scope
        schema:
          type: string
      - in: query
        name: owner
        schema:
          type: string
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ListAssetVersionsResponse'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.AssetService.ListAssetVersions
  /v1/chat/completions:
    post:
      parameters: *id010
      requestBody:
        $ref: '#/components/requestBodies/chat'
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Completion'
            text/event-stream: {}
          description: The reply, or with `stream` its chunks
          headers:
            x-agentmem-conversation:
              schema:
                type: string
            x-agentmem-degraded:
              schema:
                type: string
            x-agentmem-request-id:
              required: true
              schema:
                type: string
            x-agentmem-tokens-after:
              required: true
              schema:
                type: integer
            x-agentmem-tokens-before:
              required: true
              schema:
                type: integer
            x-agentmem-trace-id:
              required: true
              schema:
                type: string
        4XX: *id007
        5XX: *id007
      summary: Answer a chat request, in OpenAI's protocol
  /v1/checkup:
    post:
      parameters: []
      requestBody:
        content:
          application/json:
            schema:
              properties:
                mend:
                  type: boolean
              type: object
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/RunCheckupResponse'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.TeamworkService.RunCheckup
  /v1/completions: &id011
    post:
      requestBody:
        content:
          application/json:
            schema:
              properties:
                cache_salt: *id002
              type: object
        required: true
      responses: &id019
        '200':
          description: The engine's answer
        4XX: *id007
        5XX: *id007
      summary: Pass through to the engine, with the tenant's cache salt
  /v1/conversations/{id}:
    delete:
      parameters:
      - in: path
        name: id
        required: true
        schema:
          pattern: ^([0-9a-fA-F]{2}){8,32}$
          type: string
      responses: &id015
        '204':
          description: It is gone
        4XX: *id007
        5XX: *id007
      summary: Delete a conversation, its episodes, and the originals that nothing
        else reaches. Needs an admin key
  /v1/embeddings: *id011
  /v1/feed:
    get:
      parameters:
      - in: query
        name: scope
        schema:
          type: string
      - in: query
        name: limit
        schema:
          type: integer
      - in: query
        name: until_ms
        schema:
          type: integer
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/GetFeedResponse'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.TeamworkService.GetFeed
  /v1/kv:
    get:
      parameters:
      - in: query
        name: since_ms
        schema: &id012
          maximum: 999999999999999
          minimum: 0
          type: integer
      - in: query
        name: until_ms
        schema: *id012
      - in: query
        name: window_s
        schema:
          maximum: 999999999999999
          minimum: 1
          type: integer
      - in: query
        name: points
        schema:
          maximum: 1000
          minimum: 0
          type: integer
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/KvReport'
          description: The figures. One that is not known is absent
        4XX: *id007
        5XX: *id007
      summary: Report what the engines did with their KV cache. Needs an admin key
  /v1/leases:
    get:
      parameters:
      - in: query
        name: scope
        schema:
          type: string
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ListLeasesResponse'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.TeamworkService.ListLeases
    post:
      parameters: []
      requestBody:
        content:
          application/json:
            schema:
              properties:
                agent:
                  type: string
                name:
                  type: string
                scope:
                  type: string
                ttl_seconds:
                  type: number
              type: object
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Lease'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.TeamworkService.TakeLease
  /v1/leases/release:
    post:
      parameters: []
      requestBody:
        content:
          application/json:
            schema:
              properties:
                agent:
                  type: string
                name:
                  type: string
                scope:
                  type: string
                token:
                  type: integer
              type: object
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ReleaseLeaseResponse'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.TeamworkService.ReleaseLease
  /v1/leases/renew:
    post:
      parameters: []
      requestBody:
        content:
          application/json:
            schema:
              properties:
                agent:
                  type: string
                name:
                  type: string
                scope:
                  type: string
                token:
                  type: integer
                ttl_seconds:
                  type: number
              type: object
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Lease'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.TeamworkService.RenewLease
  /v1/loadouts:
    delete:
      parameters:
      - in: query
        name: owner
        schema:
          type: string
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/DeleteLoadoutResponse'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.AssetService.DeleteLoadout
    get:
      parameters: []
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ListLoadoutsResponse'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.AssetService.ListLoadouts
    put:
      parameters: []
      requestBody:
        content:
          application/json:
            schema:
              properties:
                assets:
                  items:
                    $ref: '#/components/schemas/BoundAsset'
                  type: array
                budget_tokens:
                  type: integer
                daily_tokens:
                  type: integer
                model:
                  type: string
                owner:
                  type: string
                scopes:
                  items: *id001
                  type: array
                spent_tokens:
                  type: integer
              type: object
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Loadout'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.AssetService.PutLoadout
  /v1/memories:
    get:
      parameters:
      - in: query
        name: scope
        required: true
        schema:
          maxLength: 512
          minLength: 1
          type: string
      - in: query
        name: as_of
        schema:
          description: ISO 8601 or Unix seconds
          examples:
          - '2026-03-01T09:30:00Z'
          type:
          - string
          - number
      - in: query
        name: since
        schema:
          description: ISO 8601 or Unix seconds
          examples:
          - '2026-03-01T09:30:00Z'
          type:
          - string
          - number
      - in: query
        name: until
        schema:
          description: ISO 8601 or Unix seconds
          examples:
          - '2026-03-01T09:30:00Z'
          type:
          - string
          - number
      - in: query
        name: kind
        schema:
          items:
            enum:
            - episode
            - fact
            - procedure
            - summary
            - profile
            type: string
          type: array
      - in: query
        name: tags
        schema:
          items:
            maxLength: 512
            type: string
          maxItems: 32
          type: array
      - in: query
        name: session
        schema:
          maxLength: 512
          type: string
      - in: query
        name: all_owners
        schema:
          type: boolean
      - in: query
        name: limit
        schema:
          maximum: 1000
          minimum: 1
          type: integer
      - in: query
        name: after
        schema:
          type: string
      - in: query
        name: history
        schema:
          type: boolean
      responses: &id014
        '200':
          content:
            application/json:
              schema:
                properties:
                  memories:
                    items: &id013
                      $ref: '#/components/schemas/Memory'
                    type: array
                  next:
                    type:
                    - string
                    - 'null'
                required:
                - memories
                type: object
          description: The memories
        4XX: *id007
        5XX: *id007
      summary: List a scope's memories, the latest first
    post:
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/NewMemory'
        required: true
      responses: &id016
        '200':
          content:
            application/json:
              schema: *id013
          description: The memory as it is stored
        4XX: *id007
        5XX: *id007
      summary: Save a memory. It is searchable once this returns
  /v1/memories/audit:
    get:
      parameters:
      - in: query
        name: scope
        required: true
        schema:
          maxLength: 512
          minLength: 1
          type: string
      - in: query
        name: limit
        schema:
          maximum: 1000
          minimum: 1
          type: integer
      - in: query
        name: after
        schema:
          type: string
      - in: query
        name: id
        schema:
          pattern: ^[0-9a-f]{24}$
          type: string
      responses:
        '200':
          content:
            application/json:
              schema:
                properties:
                  events:
                    items:
                      $ref: '#/components/schemas/MemoryEvent'
                    type: array
                  next:
                    type:
                    - string
                    - 'null'
                required:
                - events
                type: object
          description: A page of the trail
        4XX: *id007
        5XX: *id007
      summary: List a scope's changes, the oldest first
  /v1/memories/consolidate:
    post:
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Consolidation'
        required: true
      responses:
        '200':
          content:
            application/json:
              schema:
                properties:
                  cost:
                    additionalProperties:
                      type: integer
                    type: object
                  dropped:
                    type: integer
                  lag_ms:
                    type: integer
                  memories:
                    items:
                      $ref: '#/components/schemas/Memory'
                    type: array
                  pending:
                    type: integer
                  stopped:
                    type:
                    - string
                    - 'null'
                required:
                - memories
                - dropped
                - cost
                - pending
                - lag_ms
                type: object
          description: What was made, what it cost, and what is left
        4XX: *id007
        5XX: *id007
      summary: Distil a scope's new memories now
  /v1/memories/evict:
    post:
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Eviction'
        required: true
      responses:
        '200':
          content:
            application/json:
              schema:
                properties:
                  evicted:
                    type: integer
                  ids:
                    items:
                      type: string
                    type: array
                  kept:
                    type: integer
                required:
                - evicted
                - kept
                - ids
                type: object
          description: How many went and how many are left, and the first ids
        4XX: *id007
        5XX: *id007
      summary: Evict a scope's least useful episodes, or say which would go
  /v1/memories/export:
    get:
      parameters:
      - in: query
        name: scope
        required: true
        schema:
          maxLength: 512
          minLength: 1
          type: string
      responses: *id014
      summary: Give all of a scope that the key may see, history included
  /v1/memories/import:
    post:
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/MemoryImport'
        required: true
      responses:
        '200':
          content:
            application/json:
              schema:
                properties:
                  imported:
                    type: integer
                  skipped:
                    type: integer
                required:
                - imported
                - skipped
                type: object
          description: How many were new, and how many the scope had already
        4XX: *id007
        5XX: *id007
      summary: Add all of these memories, or none
  /v1/memories/search:
    post:
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/MemorySearch'
        required: true
      responses:
        '200':
          content:
            application/json:
              schema:
                properties:
                  results:
                    items:
                      $ref: '#/components/schemas/MemoryHit'
                    type: array
                required:
                - results
                type: object
          description: The best first
        4XX: *id007
        5XX: *id007
      summary: Search a scope
  /v1/memories/{id}:
    delete:
      responses: *id015
      summary: Delete a memory, and every stored prompt's quotation of it
    get:
      responses: *id016
      summary: Read a memory
    parameters:
    - in: path
      name: id
      required: true
      schema:
        pattern: ^[0-9a-f]{24}$
        type: string
    patch:
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/MemoryChange'
        required: true
      responses: *id016
      summary: Change a memory. With `version`, only if it is still at that version
  /v1/messages:
    post:
      requestBody: &id017
        content:
          application/json:
            schema:
              properties:
                cache_salt: *id002
              type: object
        required: true
      responses: &id018
        '200':
          description: The answer in Anthropic's shape
        4XX: *id007
        5XX: *id007
      summary: Generate a reply in Anthropic's Messages protocol
  /v1/messages/count_tokens:
    post:
      requestBody: *id017
      responses: *id018
      summary: Have the engine count the prompt that it would get
  /v1/models:
    get: &id020
      responses: *id019
      summary: Pass through to the engine
  /v1/models/{model}:
    get: *id020
    parameters:
    - in: path
      name: model
      required: true
      schema:
        type: string
  /v1/refs/{hex}:
    delete:
      responses: *id015
      summary: Delete an original and all that quotes it. Needs an admin key
    get:
      responses:
        '200':
          content:
            text/plain: {}
          description: The original
        4XX: *id007
        5XX: *id007
      summary: Read an original, byte for byte
    parameters:
    - in: path
      name: hex
      required: true
      schema:
        pattern: ^(mem://)?[0-9a-fA-F]{12,64}$
        type: string
  /v1/responses:
    post:
      requestBody:
        content:
          application/json:
            schema:
              properties:
                cache_salt: *id002
              type: object
        required: true
      responses: *id019
      summary: Generate a reply in OpenAI's Responses protocol
  /v1/routines:
    get:
      parameters:
      - in: query
        name: scope
        schema:
          type: string
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ListRoutinesResponse'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.TeamworkService.ListRoutines
  /v1/routines/{name}:
    delete:
      parameters:
      - in: path
        name: name
        required: true
        schema:
          type: string
      - in: query
        name: scope
        schema:
          type: string
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/DeleteRoutineResponse'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.TeamworkService.DeleteRoutine
    put:
      parameters:
      - in: path
        name: name
        required: true
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              properties:
                actions:
                  items:
                    $ref: '#/components/schemas/Action'
                  type: array
                scope:
                  type: string
              type: object
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Routine'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.TeamworkService.PutRoutine
  /v1/routines/{name}/run:
    post:
      parameters:
      - in: path
        name: name
        required: true
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              properties:
                key:
                  type: string
                scope:
                  type: string
              type: object
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/RunRoutineResponse'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.TeamworkService.RunRoutine
  /v1/sessions/observe:
    post:
      parameters: []
      requestBody:
        content:
          application/json:
            schema:
              properties:
                earlier:
                  items:
                    $ref: '#/components/schemas/ObservedMessage'
                  type: array
                messages:
                  items:
                    $ref: '#/components/schemas/ObservedMessage'
                  type: array
                moment:
                  type: string
                private:
                  type: boolean
                scope:
                  type: string
                seen:
                  items: *id001
                  type: array
                session:
                  type: string
                source:
                  type: string
                subject:
                  type: string
              type: object
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ObserveResponse'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.SessionService.Observe
  /v1/signals:
    get:
      parameters:
      - in: query
        name: scope
        schema:
          type: string
      - in: query
        name: agent
        schema:
          type: string
      - in: query
        name: cursor
        schema:
          type: integer
      - in: query
        name: wait
        schema:
          type: number
      - in: query
        name: thread
        schema:
          type: string
      - in: query
        name: limit
        schema:
          type: integer
      - in: query
        name: unread
        schema:
          type: boolean
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ReadSignalsResponse'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.TeamworkService.ReadSignals
    post:
      parameters: []
      requestBody:
        content:
          application/json:
            schema:
              properties:
                agent:
                  type: string
                cursor:
                  type: integer
                id:
                  type: string
                key:
                  type: string
                owner:
                  type: string
                receipts:
                  items:
                    $ref: '#/components/schemas/Receipt'
                  type: array
                scope:
                  type: string
                text:
                  type: string
                thread:
                  type: string
                time_ms:
                  type: integer
                to:
                  type: string
                to_owner:
                  type: string
              type: object
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Signal'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.TeamworkService.SendSignal
  /v1/signals/{id}:
    delete:
      parameters:
      - in: path
        name: id
        required: true
        schema:
          type: string
      - in: query
        name: scope
        schema:
          type: string
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/DeleteSignalResponse'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.TeamworkService.DeleteSignal
    get:
      parameters:
      - in: path
        name: id
        required: true
        schema:
          type: string
      - in: query
        name: scope
        schema:
          type: string
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Signal'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.TeamworkService.GetSignal
  /v1/skill-proposals:
    get:
      parameters:
      - in: query
        name: scope
        schema:
          type: string
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ListSkillProposalsResponse'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.AssetService.ListSkillProposals
  /v1/skill-proposals/{id}/approve:
    post:
      parameters:
      - in: path
        name: id
        required: true
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              properties:
                name:
                  type: string
                text:
                  type: string
              type: object
      responses:
        '200':
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Asset'
          description: The answer
        '204':
          description: Nothing
        4XX: *id008
        5XX: *id008
      summary: As the gRPC method agentmem_kv.v1.AssetService.ApproveSkillProposal
  /v1/tenant:
    delete:
      responses: *id015
      summary: Delete all that the key's tenant has stored. Needs an admin key
  /v1/webhooks/{tenant}/{id}/{secret}:
    post:
      parameters:
      - in: path
        name: tenant
        required: true
        schema:
          type: string
      - in: path
        name: id
        required: true
        schema:
          type: string
      - in: path
        name: secret
        required: true
        schema:
          type: string
      responses:
        '204':
          description: The checkpoint passes once nothing blocks it
        4XX: *id007
        5XX: *id007
      summary: Pass a webhook checkpoint. It needs no key, and its body is ignored
  /v1/window:
    get:
      parameters:
      - description: By default the engine's first
        in: query
        name: model
        schema:
          type: string
      responses:
        '200':
          content:
            application/json:
              schema:
                properties:
                  model:
                    type: string
                  window_tokens:
                    type:
                    - integer
                    - 'null'
                required:
                - model
                - window_tokens
                type: object
          description: The model's name and its window
        4XX: *id007
        5XX: *id007
      summary: Give a model's context window, or else the context budget
security:
- {}
- key: []

