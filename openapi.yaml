openapi: 3.1.0
info:
  title: siltline
  description: Loads slowly changing dimensions into a PostgreSQL warehouse.
  license:
    name: MIT OR Apache-2.0
    identifier: MIT OR Apache-2.0
  version: 0.1.0
paths:
  /healthz:
    get:
      tags:
      - system
      summary: Whether the process is alive
      operationId: health
      responses:
        '200':
          description: It is.
          content:
            text/plain:
              schema:
                type: string
        4XX:
          description: Refused; `code` says why.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: The warehouse is out of reach.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - {}
  /metrics:
    get:
      tags:
      - system
      summary: Prometheus metrics
      operationId: metrics
      responses:
        '200':
          description: In the text format.
          content:
            text/plain:
              schema:
                type: string
        4XX:
          description: Refused; `code` says why.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: The warehouse is out of reach.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /readyz:
    get:
      tags:
      - system
      summary: Whether the daemon reaches its warehouse, can take runs and is not shutting down
      operationId: readiness
      responses:
        '200':
          description: It does.
          content:
            text/plain:
              schema:
                type: string
        4XX:
          description: Refused; `code` says why.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: The warehouse is out of reach.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - {}
  /v1/apply:
    post:
      tags:
      - jobs
      summary: Check and save connections and jobs, all or none
      description: |-
        Role: admin. Jobs are checked against their sources and targets, and against each other as they will be afterwards.
        A problem's `mistakes` say what is wrong with each. The body may have up to 32 MiB.
      operationId: apply_project
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/ProjectRequest'
        required: true
      responses:
        '200':
          description: What changes, and what each job's next run will cost.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Applied'
        4XX:
          description: Refused; `code` says why.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: The warehouse is out of reach.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/batches:
    get:
      tags:
      - batches
      summary: List batches
      operationId: list_batches
      parameters:
      - name: limit
        in: query
        description: How many items to return. Default 100; for jobs, all.
        required: false
        schema:
          type: integer
          format: int32
          maximum: 1000
          minimum: 1
      - name: cursor
        in: query
        description: The `next_cursor` of the page before.
        required: false
        schema:
          type: string
      responses:
        '200':
          description: Newest first.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Page_Batch'
        4XX:
          description: Refused; `code` says why.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: The warehouse is out of reach.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
    post:
      tags:
      - batches
      summary: Start a batch
      description: 'Role: operator. Each selected job runs once, after those of them that it needs, and is skipped if one of those fails.'
      operationId: start_batch
      parameters:
      - name: wait
        in: query
        description: Answer when it has ended, or after this many seconds.
        required: false
        schema:
          type: number
          format: double
          maximum: 3600
          minimum: 0
      - name: Idempotency-Key
        in: header
        description: A repeat gives the batch that first had this key, or 409 if it asks for something else.
        required: false
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/BatchRequest'
        required: true
      responses:
        '200':
          description: 'The batch has ended: see its `status`.'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Batch'
        '202':
          description: The batch is running.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Batch'
        4XX:
          description: Refused; `code` says why.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: The warehouse is out of reach.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/batches/{id}:
    get:
      tags:
      - batches
      summary: Read a batch, or wait for its end
      operationId: get_batch
      parameters:
      - name: wait
        in: query
        description: Answer when it has ended, or after this many seconds.
        required: false
        schema:
          type: number
          format: double
          maximum: 3600
          minimum: 0
      - name: id
        in: path
        required: true
        schema:
          type: integer
          format: int64
      responses:
        '200':
          description: The batch, ended or not.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Batch'
        4XX:
          description: Refused; `code` says why.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: The warehouse is out of reach.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/batches/{id}/cancel:
    post:
      tags:
      - batches
      summary: Cancel a batch
      description: 'Role: operator. What has been loaded stays. 409 if the batch has succeeded or failed already.'
      operationId: cancel_batch
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: integer
          format: int64
      responses:
        '200':
          description: The batch is cancelled.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Batch'
        '202':
          description: A run has yet to stop.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Batch'
        4XX:
          description: Refused; `code` says why.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: The warehouse is out of reach.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/batches/{id}/retry:
    post:
      tags:
      - batches
      summary: Retry a batch
      description: 'Role: operator. Starts a new batch of the jobs that failed, or were skipped or cancelled. 409 if there is none yet.'
      operationId: retry_batch
      parameters:
      - name: wait
        in: query
        description: Answer when it has ended, or after this many seconds.
        required: false
        schema:
          type: number
          format: double
          maximum: 3600
          minimum: 0
      - name: Idempotency-Key
        in: header
        description: As for a new batch.
        required: false
        schema:
          type: string
      - name: id
        in: path
        required: true
        schema:
          type: integer
          format: int64
      responses:
        '200':
          description: 'The new batch has ended: see its `status`.'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Batch'
        '202':
          description: The new batch is running.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Batch'
        4XX:
          description: Refused; `code` says why.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: The warehouse is out of reach.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/batches/{id}/runs:
    get:
      tags:
      - batches
      summary: List a batch's jobs
      description: The batch's `runs`, a page at a time, for following a large one.
      operationId: list_batch_runs
      parameters:
      - name: limit
        in: query
        description: How many items to return. Default 100; for jobs, all.
        required: false
        schema:
          type: integer
          format: int32
          maximum: 1000
          minimum: 1
      - name: cursor
        in: query
        description: The `next_cursor` of the page before.
        required: false
        schema:
          type: string
      - name: id
        in: path
        required: true
        schema:
          type: integer
          format: int64
      responses:
        '200':
          description: Each job after those that it needs.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Page_BatchRun'
        4XX:
          description: Refused; `code` says why.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: The warehouse is out of reach.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/connections:
    get:
      tags:
      - connections
      summary: List connections
      operationId: list_connections
      responses:
        '200':
          description: All of them.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Page_ConnectionView'
        4XX:
          description: Refused; `code` says why.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: The warehouse is out of reach.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/connections/{name}:
    get:
      tags:
      - connections
      summary: Read a connection
      operationId: get_connection
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
      responses:
        '200':
          description: The connection, without its password.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ConnectionView'
        4XX:
          description: Refused; `code` says why.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: The warehouse is out of reach.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
    put:
      tags:
      - connections
      summary: Create or replace a connection
      description: 'Role: admin. The database is not contacted.'
      operationId: put_connection
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Connection'
        required: true
      responses:
        '200':
          description: Replaced.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ConnectionView'
        '201':
          description: Created.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ConnectionView'
        4XX:
          description: Refused; `code` says why.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: The warehouse is out of reach.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
    delete:
      tags:
      - connections
      summary: Delete a connection
      description: 'Role: admin. 409 while a job reads from it.'
      operationId: delete_connection
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
      responses:
        '204':
          description: Deleted.
        4XX:
          description: Refused; `code` says why.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: The warehouse is out of reach.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/connections/{name}/suggest:
    get:
      tags:
      - connections
      summary: Suggest a job for a table
      operationId: suggest_job
      parameters:
      - name: table
        in: query
        description: The source table.
        required: true
        schema:
          $ref: '#/components/schemas/TableName'
      - name: target
        in: query
        description: The table to load into. If it holds history already, the job takes that over.
        required: false
        schema:
          $ref: '#/components/schemas/TableName'
      - name: name
        in: path
        required: true
        schema:
          type: string
      responses:
        '200':
          description: A job, ready to PUT, that loads every column unchanged.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
        4XX:
          description: Refused; `code` says why.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: The warehouse is out of reach.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/connections/{name}/suggestions:
    post:
      tags:
      - connections
      summary: Suggest jobs for several tables, with their names
      description: Nothing is saved. No name or target is one that another source has, or has had.
      operationId: suggest_jobs
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/SuggestionRequest'
        required: true
      responses:
        '200':
          description: A project, ready for `POST /v1/apply`.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Suggestions'
        4XX:
          description: Refused; `code` says why.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: The warehouse is out of reach.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/connections/{name}/tables:
    get:
      tags:
      - connections
      summary: List a connection's tables and views
      operationId: list_tables
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
      responses:
        '200':
          description: All of them.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Page_SourceTable'
        4XX:
          description: Refused; `code` says why.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: The warehouse is out of reach.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/connections/{name}/test:
    post:
      tags:
      - connections
      summary: Try a connection
      description: 'Role: operator. 424 if the database is out of reach or refuses the login.'
      operationId: test_connection
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
      responses:
        '200':
          description: The server that answered.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Server'
        4XX:
          description: Refused; `code` says why.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: The warehouse is out of reach.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/jobs:
    get:
      tags:
      - jobs
      summary: List jobs
      operationId: list_jobs
      parameters:
      - name: limit
        in: query
        description: How many items to return. Default 100; for jobs, all.
        required: false
        schema:
          type: integer
          format: int32
          maximum: 1000
          minimum: 1
      - name: cursor
        in: query
        description: The `next_cursor` of the page before.
        required: false
        schema:
          type: string
      responses:
        '200':
          description: In order of name.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Page_JobView'
        4XX:
          description: Refused; `code` says why.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: The warehouse is out of reach.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/jobs/{name}:
    get:
      tags:
      - jobs
      summary: Read a job
      operationId: get_job
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
      responses:
        '200':
          description: The job, with its checkpoint and backlog.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/JobView'
        4XX:
          description: Refused; `code` says why.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: The warehouse is out of reach.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
    put:
      tags:
      - jobs
      summary: Create or replace a job
      description: 'Role: admin. The definition is checked without contacting the source. One that changes nothing makes no revision.'
      operationId: put_job
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Job'
        required: true
      responses:
        '200':
          description: Replaced.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/JobView'
        '201':
          description: Created.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/JobView'
        4XX:
          description: Refused; `code` says why.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: The warehouse is out of reach.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
    delete:
      tags:
      - jobs
      summary: Delete a job
      description: 'Role: admin. Its target and its runs stay. 409 while it is running, or while another job names it.'
      operationId: delete_job
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
      responses:
        '204':
          description: Deleted.
        4XX:
          description: Refused; `code` says why.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: The warehouse is out of reach.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/jobs/{name}/erase:
    post:
      tags:
      - runs
      summary: Erase keys
      description: |-
        Role: admin. The keys' rows, or their values in `columns`, leave the target and all that is kept for it, and no load
        brings them back. This cannot be reverted.
      operationId: erase
      parameters:
      - name: wait
        in: query
        description: Answer when it has ended, or after this many seconds.
        required: false
        schema:
          type: number
          format: double
          maximum: 3600
          minimum: 0
      - name: dry_run
        in: query
        description: As in the body.
        required: false
        schema:
          type: boolean
      - name: name
        in: path
        required: true
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/ErasureRequest'
        required: true
      responses:
        '200':
          description: 'The run has ended: see its `status`, `erased` and `warnings`.'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Run'
        '202':
          description: The run is queued or in progress.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Run'
        4XX:
          description: Refused; `code` says why.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: The warehouse is out of reach.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/jobs/{name}/history:
    get:
      tags:
      - jobs
      summary: One key's versions
      description: 'Role: operator.'
      operationId: get_history
      parameters:
      - name: key
        in: query
        description: Once for each column of the business key, in order.
        required: true
        schema:
          type: array
          items:
            type: string
      - name: name
        in: path
        required: true
        schema:
          type: string
      responses:
        '200':
          description: Oldest first, each with what changed.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Page_Version'
        4XX:
          description: Refused; `code` says why.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: The warehouse is out of reach.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/jobs/{name}/pause:
    post:
      tags:
      - jobs
      summary: Pause a job
      description: 'Role: operator. The job starts no run by itself, and those that it had queued are cancelled. Requests still run.'
      operationId: pause_job
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
      responses:
        '200':
          description: Paused.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/JobView'
        4XX:
          description: Refused; `code` says why.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: The warehouse is out of reach.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/jobs/{name}/resume:
    post:
      tags:
      - jobs
      summary: Resume a job
      description: 'Role: operator. Its schedule counts from now.'
      operationId: resume_job
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
      responses:
        '200':
          description: Resumed.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/JobView'
        4XX:
          description: Refused; `code` says why.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: The warehouse is out of reach.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/jobs/{name}/revisions:
    get:
      tags:
      - jobs
      summary: List a job's revisions
      operationId: list_revisions
      parameters:
      - name: limit
        in: query
        description: How many items to return. Default 100; for jobs, all.
        required: false
        schema:
          type: integer
          format: int32
          maximum: 1000
          minimum: 1
      - name: cursor
        in: query
        description: The `next_cursor` of the page before.
        required: false
        schema:
          type: string
      - name: name
        in: path
        required: true
        schema:
          type: string
      responses:
        '200':
          description: Newest first.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Page_Revision'
        4XX:
          description: Refused; `code` says why.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: The warehouse is out of reach.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/jobs/{name}/runs:
    post:
      tags:
      - runs
      summary: Start a run
      description: 'Role: operator. Each request queues its own run, and a job''s runs execute one at a time, in order.'
      operationId: start_run
      parameters:
      - name: wait
        in: query
        description: Answer when it has ended, or after this many seconds.
        required: false
        schema:
          type: number
          format: double
          maximum: 3600
          minimum: 0
      - name: Idempotency-Key
        in: header
        description: A repeat gives the job's run that first had this key, or 409 if it asks for something else.
        required: false
        schema:
          type: string
      - name: name
        in: path
        required: true
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              oneOf:
              - $ref: '#/components/schemas/RunRequest'
              - type: 'null'
      responses:
        '200':
          description: 'The run has ended: see its `status`.'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Run'
        '202':
          description: The run is queued or in progress.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Run'
        4XX:
          description: Refused; `code` says why.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: The warehouse is out of reach.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/jobs/{name}/sql:
    get:
      tags:
      - jobs
      summary: The SQL of a job's next run
      operationId: get_job_sql
      parameters:
      - name: explain
        in: query
        description: 'Add each statement''s plan. Role: operator.'
        required: false
        schema:
          type: boolean
      - name: name
        in: path
        required: true
        schema:
          type: string
      responses:
        '200':
          description: The statements, or a commented script.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Script'
            text/plain:
              schema:
                type: string
        4XX:
          description: Refused; `code` says why.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: The warehouse is out of reach.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/jobs/{name}/unerase:
    post:
      tags:
      - runs
      summary: Let erased keys back in
      description: 'Role: admin. The job''s next run reads everything, and loads what the source has of them.'
      operationId: unerase
      parameters:
      - name: wait
        in: query
        description: Answer when it has ended, or after this many seconds.
        required: false
        schema:
          type: number
          format: double
          maximum: 3600
          minimum: 0
      - name: dry_run
        in: query
        description: As in the body.
        required: false
        schema:
          type: boolean
      - name: name
        in: path
        required: true
        schema:
          type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/ErasureRequest'
        required: true
      responses:
        '200':
          description: 'The run has ended: see its `status`.'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Run'
        '202':
          description: The run is queued or in progress.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Run'
        4XX:
          description: Refused; `code` says why.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: The warehouse is out of reach.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/preview:
    post:
      tags:
      - jobs
      summary: Check a job against its source and target, without saving it
      description: 'Role: admin. A problem''s `field` counts from the job.'
      operationId: preview_job
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Draft'
        required: true
      responses:
        '200':
          description: The statements of its next run, or a commented script.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Script'
            text/plain:
              schema:
                type: string
        4XX:
          description: Refused; `code` says why.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: The warehouse is out of reach.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/runs:
    get:
      tags:
      - runs
      summary: List runs
      operationId: list_runs
      parameters:
      - name: job
        in: query
        required: false
        schema:
          type: string
      - name: status
        in: query
        required: false
        schema:
          $ref: '#/components/schemas/Status'
      - name: limit
        in: query
        description: How many items to return. Default 100; for jobs, all.
        required: false
        schema:
          type: integer
          format: int32
          maximum: 1000
          minimum: 1
      - name: cursor
        in: query
        description: The `next_cursor` of the page before.
        required: false
        schema:
          type: string
      responses:
        '200':
          description: Newest first.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Page_Run'
        4XX:
          description: Refused; `code` says why.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: The warehouse is out of reach.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/runs/{id}:
    get:
      tags:
      - runs
      summary: Read a run, or wait for its end
      operationId: get_run
      parameters:
      - name: wait
        in: query
        description: Answer when it has ended, or after this many seconds.
        required: false
        schema:
          type: number
          format: double
          maximum: 3600
          minimum: 0
      - name: id
        in: path
        required: true
        schema:
          type: integer
          format: int64
      responses:
        '200':
          description: The run, ended or not.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Run'
        4XX:
          description: Refused; `code` says why.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: The warehouse is out of reach.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/runs/{id}/cancel:
    post:
      tags:
      - runs
      summary: Cancel a run
      description: 'Role: operator. 409 if it has succeeded or failed already.'
      operationId: cancel_run
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: integer
          format: int64
      responses:
        '200':
          description: Cancelled.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Run'
        '202':
          description: The run can no longer commit, but its daemon has yet to answer.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Run'
        4XX:
          description: Refused; `code` says why.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: The warehouse is out of reach.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/runs/{id}/rejects:
    get:
      tags:
      - runs
      summary: The rows that a run set aside
      description: 'Role: operator.'
      operationId: list_rejects
      parameters:
      - name: limit
        in: query
        description: How many items to return. Default 100; for jobs, all.
        required: false
        schema:
          type: integer
          format: int32
          maximum: 1000
          minimum: 1
      - name: cursor
        in: query
        description: The `next_cursor` of the page before.
        required: false
        schema:
          type: string
      - name: id
        in: path
        required: true
        schema:
          type: integer
          format: int64
      responses:
        '200':
          description: Each with the check that it failed.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Page_Reject'
        4XX:
          description: Refused; `code` says why.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: The warehouse is out of reach.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/runs/{id}/revert:
    post:
      tags:
      - runs
      summary: Revert a run
      description: 'Role: operator. Only the job''s newest run that changed rows and is not yet reverted can be; others get 409.'
      operationId: revert_run
      parameters:
      - name: wait
        in: query
        description: Answer when it has ended, or after this many seconds.
        required: false
        schema:
          type: number
          format: double
          maximum: 3600
          minimum: 0
      - name: id
        in: path
        required: true
        schema:
          type: integer
          format: int64
      responses:
        '200':
          description: The new run, which has ended.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Run'
        '202':
          description: The new run, queued or in progress.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Run'
        4XX:
          description: Refused; `code` says why.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: The warehouse is out of reach.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /v1/runs/{id}/sql:
    get:
      tags:
      - runs
      summary: The SQL that a run executed
      operationId: get_run_sql
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: integer
          format: int64
      responses:
        '200':
          description: The last ended attempt's statements, each with its rows and time.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Script'
            text/plain:
              schema:
                type: string
        4XX:
          description: Refused; `code` says why.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: The warehouse is out of reach.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
components:
  schemas:
    Aggregate:
      type: object
      properties:
        by:
          type: array
          items:
            type: string
        rollup:
          oneOf:
          - $ref: '#/components/schemas/Rollup'
            description: Adds subtotal rows, and `dw_level`.
          - type: 'null'
        measures:
          type: object
          description: '`{name: aggregate expression}`.'
          additionalProperties:
            type: string
          propertyNames:
            type: string
      additionalProperties: false
    Applied:
      type: object
      required:
      - dry_run
      - items
      properties:
        dry_run:
          type: boolean
        items:
          type: array
          items:
            $ref: '#/components/schemas/AppliedEntry'
          description: The connections; the jobs, each after those that it needs; other jobs that follow a rename; and the deleted.
    AppliedEntry:
      type: object
      required:
      - kind
      - name
      - change
      - differences
      - costs
      properties:
        kind:
          $ref: '#/components/schemas/EntryKind'
        name:
          type: string
        change:
          $ref: '#/components/schemas/Change'
        renamed_from:
          type:
          - string
          - 'null'
          description: 'If it is `renamed`: the name that it had.'
        differences:
          type: array
          items:
            $ref: '#/components/schemas/Difference'
          description: From what was saved, if anything was.
        costs:
          type: array
          items:
            $ref: '#/components/schemas/Cost'
          description: Of the job's next run.
        note:
          type:
          - string
          - 'null'
          description: What could not be checked.
    Assertion:
      type: object
      description: A SELECT over `target` as the load would leave it, which must return no row.
      required:
      - name
      - sql
      properties:
        name:
          type: string
        sql:
          type: string
        on_fail:
          $ref: '#/components/schemas/Severity'
      additionalProperties: false
    Backlog:
      type: object
      description: Captured changes that a `trigger` job has yet to load.
      required:
      - changes
      - bytes
      properties:
        changes:
          type: integer
          format: int64
        age_seconds:
          type:
          - number
          - 'null'
          format: double
          description: The age of the oldest.
        bytes:
          type: integer
          format: int64
          description: The size of the change table, which all jobs on the source table share.
    BadValue:
      type: string
      description: What becomes of a value that PostgreSQL cannot hold.
      enum:
      - fail
      - set_null
      - reject
    Batch:
      type: object
      required:
      - id
      - status
      - select
      - request
      - queued_at
      - runs
      properties:
        id:
          type: integer
          format: int64
        status:
          type: string
          description: '`running`, `succeeded`, `failed` or `cancelled`.'
        select:
          type: array
          items:
            type: string
        request:
          $ref: '#/components/schemas/RunRequest'
          description: What each of its runs asks for.
        retries:
          type:
          - integer
          - 'null'
          format: int64
          description: The batch whose unsuccessful jobs this one runs.
        requested_by:
          type:
          - string
          - 'null'
          description: The name of the token that asked for it.
        queued_at:
          type: string
          format: date-time
        finished_at:
          type:
          - string
          - 'null'
          format: date-time
        runs:
          type: array
          items:
            $ref: '#/components/schemas/BatchRun'
          description: Each job after those that it needs.
    BatchRequest:
      type: object
      required:
      - select
      properties:
        select:
          type: array
          items:
            type: string
          description: Each is a name, a pattern or `tag:NAME`. `+` before it adds all that it needs, and after it all that needs it.
        mode:
          $ref: '#/components/schemas/Mode'
        dry_run:
          type: boolean
        force:
          type: boolean
        window:
          oneOf:
          - $ref: '#/components/schemas/TimeRange'
          - type: 'null'
      additionalProperties: false
    BatchRun:
      type: object
      required:
      - job
      - status
      properties:
        job:
          type: string
        status:
          type: string
          description: '`waiting` for a job that it needs, `skipped`, or its run''s.'
        run_id:
          type:
          - integer
          - 'null'
          format: int64
        because_of:
          type:
          - string
          - 'null'
          description: The job whose run did not succeed, or was skipped too.
    Bucket:
      type: object
      description: 'Labels a number with its band: `..0`, `0..100`, `100..`. The lower edge is included.'
      required:
      - column
      - as
      - edges
      properties:
        column:
          type: string
        as:
          type: string
        edges:
          type: array
          items:
            type: number
            format: double
      additionalProperties: false
    Change:
      type: string
      enum:
      - created
      - updated
      - renamed
      - unchanged
      - deleted
    Check:
      type: object
      description: A row passes where `sql` is true.
      required:
      - name
      - sql
      properties:
        name:
          type: string
        sql:
          type: string
        on_fail:
          $ref: '#/components/schemas/OnFail'
      additionalProperties: false
    CheckpointView:
      type: object
      description: How far a job has read.
      required:
      - run_id
      - saved_at
      properties:
        position:
          type:
          - string
          - 'null'
          description: 'The next run reads from here: a column''s value, a window''s end or a snapshot. NULL before the first is safe.'
        pending:
          type:
          - string
          - 'null'
          description: A later position, which waits for the source transactions that were open at the time.
        run_id:
          type: integer
          format: int64
        saved_at:
          type: string
          format: date-time
    Cleanup:
      type: string
      description: What becomes of the log's rows once they are loaded.
      enum:
      - keep
      - mark
      - delete
    Code:
      type: string
      description: Why a request or a run failed. Codes are stable; later releases may add more.
      enum:
      - invalid_job
      - invalid_connection
      - invalid_request
      - unauthorized
      - forbidden
      - not_found
      - method_not_allowed
      - conflict
      - too_large
      - unsupported_media_type
      - source_unavailable
      - source_error
      - warehouse_unavailable
      - warehouse_error
      - duplicate_key
      - null_key
      - bad_value
      - guard_tripped
      - key_step_exhausted
      - schema_change
      - check_failed
      - lookup_missing
      - drift
      - timeout
      - cancelled
      - worker_lost
      - internal
    ColumnChange:
      type: object
      required:
      - column
      properties:
        column:
          type: string
        from:
          type:
          - string
          - 'null'
        to:
          type:
          - string
          - 'null'
    Connection:
      type: object
      description: Not `Debug`, because `url` may hold a password. Show [`Connection::redacted`].
      properties:
        url:
          type:
          - string
          - 'null'
          description: '`postgres://…`, `mysql://…`, `mariadb://…`, `file://…` or `s3://…`. Replies show `***` for its password.'
        url_env:
          type:
          - string
          - 'null'
          description: A variable of the daemon's environment that holds the URL, which keeps the password out of the catalog.
        url_file:
          type:
          - string
          - 'null'
          description: A file beneath the daemon's `--secrets-dir` that holds the URL. It is read at each use.
        max_concurrent_runs:
          type:
          - integer
          - 'null'
          format: int32
          description: How many runs may read from this connection at once, across all daemons.
          maximum: 65535
          minimum: 1
        unbounded_wal:
          type: boolean
          description: Allows `replication` from a PostgreSQL server whose slots may hold any amount of WAL.
      additionalProperties: false
    ConnectionView:
      type: object
      required:
      - name
      - built_in
      properties:
        name:
          type: string
        url:
          type:
          - string
          - 'null'
          description: With `***` for its password.
        url_env:
          type:
          - string
          - 'null'
        url_file:
          type:
          - string
          - 'null'
        max_concurrent_runs:
          type:
          - integer
          - 'null'
          format: int32
          minimum: 0
        unbounded_wal:
          type: boolean
        built_in:
          type: boolean
        retained_bytes:
          type:
          - integer
          - 'null'
          format: int64
          description: How much log the source keeps for the connection's `replication` jobs, if it says so within two seconds.
    Cost:
      type: object
      description: Something that a job's next run does besides loading what has changed.
      required:
      - effect
      properties:
        effect:
          type: string
          description: Such as `reads everything`, `creates the table` or `adds a column`.
        detail:
          type:
          - string
          - 'null'
          description: Why, or to what.
    Counts:
      type: object
      description: '`read` counts rows received, `rejected` rows set aside. The others count keys, or for `replace` rows.'
      required:
      - read
      - inserted
      - updated
      - deleted
      - unchanged
      - rejected
      properties:
        read:
          type: integer
          format: int64
        inserted:
          type: integer
          format: int64
        updated:
          type: integer
          format: int64
        deleted:
          type: integer
          format: int64
        unchanged:
          type: integer
          format: int64
        rejected:
          type: integer
          format: int64
    Cron:
      type: string
      description: 'A cron expression: five fields, or six with the seconds first.'
      example: '*/5 * * * *'
    Difference:
      type: object
      description: A field's value before and after, with null for none. A password or `notify.url` shows as `***`.
      required:
      - field
      - from
      - to
      properties:
        field:
          type: string
          description: Such as `target.track`.
        from: {}
        to: {}
    Draft:
      type: object
      required:
      - name
      - job
      properties:
        name:
          type: string
        job:
          $ref: '#/components/schemas/Job'
      additionalProperties: false
    Each:
      type: string
      enum:
      - changes
      - snapshot
    EntryKind:
      type: string
      enum:
      - connection
      - job
    Erased:
      type: object
      description: Where an erasure found values.
      required:
      - job
      - store
      - columns
      - rows
      properties:
        job:
          type: string
        store:
          type: string
          description: '`target`, `undo`, `rejects`, `events`, `journal`, `runs`, `inbox`, `change_table` or another of the job''s stores.'
        columns:
          type: array
          items:
            type: string
          description: The columns that lose their values. Empty if the rows go.
        rows:
          type: integer
          format: int64
    ErasureRequest:
      type: object
      properties:
        keys:
          type: array
          items:
            type: array
            items: {}
          description: Each has a value for every column of `target.key`, in order.
        all:
          type: boolean
          description: 'For `unerase`, in place of `keys` and `columns`: all that was ever erased.'
        columns:
          type:
          - array
          - 'null'
          items:
            type: string
          description: 'Only these of the target''s columns. Default: the whole rows.'
        dry_run:
          type: boolean
          description: Say what would go and where, and change nothing.
      additionalProperties: false
    Extract:
      type: object
      description: Every method's fields side by side, as a job file has them. `method` picks those that apply.
      properties:
        method:
          $ref: '#/components/schemas/MethodName'
        column:
          type:
          - string
          - 'null'
          description: '`watermark`, `window`: the column that rises with each change.'
        lookback:
          oneOf:
          - $ref: '#/components/schemas/Lookback'
            description: How long before its transaction a row may have been stamped; on an integer, a count.
          - type: 'null'
        timezone:
          type:
          - string
          - 'null'
          description: The zone of the source's zoneless times, and of calendar windows. Default UTC.
          example: Asia/Shanghai
        install:
          oneOf:
          - $ref: '#/components/schemas/Install'
          - type: 'null'
        retain:
          oneOf:
          - $ref: '#/components/schemas/Period'
            description: '`trigger`, `replication`: how long unread changes are kept. Default `7d`.'
          - type: 'null'
        table:
          oneOf:
          - $ref: '#/components/schemas/TableName'
            description: '`log_table`: the application''s log.'
          - type: 'null'
        id:
          type:
          - string
          - 'null'
          description: '`log_table`: the log''s rising column.'
        log_key:
          type:
          - array
          - 'null'
          items:
            type: string
          description: '`log_table`: the log''s columns that hold the key. Default: the key''s own names.'
        cleanup:
          oneOf:
          - $ref: '#/components/schemas/Cleanup'
          - type: 'null'
        mark_column:
          type:
          - string
          - 'null'
          description: '`cleanup: mark`: a boolean or timestamp column of the log.'
        every:
          oneOf:
          - $ref: '#/components/schemas/Period'
            description: '`window`: the length of a window.'
          - type: 'null'
        start:
          oneOf:
          - $ref: '#/components/schemas/Moment'
            description: '`window`: where the first window begins. Default: with the source''s oldest row.'
          - type: 'null'
        each:
          oneOf:
          - $ref: '#/components/schemas/Each'
            description: '`files`: what one file speaks for.'
          - type: 'null'
        dated_by:
          type:
          - string
          - 'null'
          description: '`files`: how a file''s name gives the date of its states, such as `customers_%Y-%m-%d.csv`.'
        settle:
          oneOf:
          - $ref: '#/components/schemas/Period'
            description: How long a file must have stayed unchanged before it is read. Default `2s`.
          - type: 'null'
        reconcile:
          oneOf:
          - $ref: '#/components/schemas/Reconcile'
            description: 'When to read everything, which finds what the method cannot see. Default: daily, where the job needs it.'
          - type: 'null'
        regroup:
          type: array
          items:
            type: string
          description: Reads every source row that shares these columns' values with a changed row.
      additionalProperties: false
    FailedAttempt:
      type: object
      required:
      - attempt
      - failed_at
      - error
      properties:
        attempt:
          type: integer
          format: int32
        failed_at:
          type: string
          format: date-time
        error:
          $ref: '#/components/schemas/RunError'
    FileFormat:
      type: object
      description: Each field is needed only where the files leave room for doubt.
      properties:
        type:
          oneOf:
          - $ref: '#/components/schemas/FileKind'
            description: 'Default: by each file''s extension.'
          - type: 'null'
        delimiter:
          type:
          - string
          - 'null'
          description: 'One character, or `tab`. Default: the one under which the job''s columns appear.'
        quote:
          type:
          - boolean
          - 'null'
          description: '`false` if a `"` is a character like any other.'
        encoding:
          type:
          - string
          - 'null'
          description: Such as `windows-1252`. Default UTF-8; a byte order mark overrides it.
        header_row:
          type:
          - integer
          - 'null'
          format: int32
          description: Counted from 1. With 0 there is none, and `source.columns` names the columns.
          minimum: 0
        'null':
          description: What stands for NULL, besides an empty field.
        decimal:
          type:
          - string
          - 'null'
          description: '`.` or `,`. Once it is stated, the other may group thousands.'
        date:
          description: How dates are written, such as `%d.%m.%Y`, besides ISO's way.
        sheet:
          description: 'A workbook''s sheet, by its name or its number. Default: the one in which the job''s columns appear.'
      additionalProperties: false
    FileKind:
      type: string
      enum:
      - csv
      - tsv
      - jsonl
      - parquet
      - xlsx
    FileRead:
      type: object
      description: A file that a run has read.
      required:
      - name
      - bytes
      - sha256
      - rows
      properties:
        name:
          type: string
          description: Its path beneath the connection's folder.
        bytes:
          type: integer
          format: int64
        sha256:
          type: string
        rows:
          type: integer
          format: int64
        dated:
          type:
          - string
          - 'null'
          format: date-time
          description: What `extract.dated_by` makes of its name.
    History:
      type: string
      enum:
      - dates
      - flag
      - version
    HistoryFidelity:
      type: string
      description: Whether the target records every state of a row, or its state at each run.
      enum:
      - every_change
      - each_run
    Index:
      type: object
      description: An index on `columns` or on an `expression`.
      properties:
        columns:
          type: array
          items:
            type: string
        expression:
          type:
          - string
          - 'null'
          description: SQL, which may end in an operator class, as in `lower(name) text_pattern_ops`.
        using:
          type:
          - string
          - 'null'
          description: An index method, such as `brin`. Default `btree`.
        unique:
          type: boolean
        where:
          type:
          - string
          - 'null'
      additionalProperties: false
    Install:
      type: string
      description: 'Who creates the capture triggers, or the publication: siltline, or a DBA from siltline''s script.'
      enum:
      - auto
      - manual
    Job:
      type: object
      required:
      - source
      - target
      properties:
        renamed_from:
          type:
          - string
          - 'null'
          description: The job's former name. Saving it renames that job, with all that it has loaded; after that it does nothing.
        source:
          $ref: '#/components/schemas/Source'
        extract:
          $ref: '#/components/schemas/Extract'
        transform:
          type: array
          items:
            $ref: '#/components/schemas/Step'
          description: Steps that run in order, as SQL in the warehouse, between the read and the merge.
        checks:
          type: array
          items:
            $ref: '#/components/schemas/Check'
        max_rejects:
          type:
          - integer
          - 'null'
          format: int32
          description: More rejected rows than this fail the run. Default 10,000.
          minimum: 0
        target:
          $ref: '#/components/schemas/Target'
        assertions:
          type: array
          items:
            $ref: '#/components/schemas/Assertion'
        schedule:
          oneOf:
          - $ref: '#/components/schemas/Schedule'
          - type: 'null'
        after:
          type: array
          items:
            type: string
          description: The job runs once all of these have succeeded since its own last start.
        tags:
          type: array
          items:
            type: string
          description: For selectors such as `tag:nightly`.
        retries:
          type:
          - integer
          - 'null'
          format: int32
          description: How often a passing fault is retried. Default 3.
          minimum: 0
        timeout:
          oneOf:
          - $ref: '#/components/schemas/Period'
          - type: 'null'
        priority:
          type: integer
          format: int32
          description: Of the runs that are waiting, higher goes first. Default 0.
        notify:
          oneOf:
          - $ref: '#/components/schemas/Notify'
          - type: 'null'
      additionalProperties: false
    JobView:
      type: object
      required:
      - name
      - revision
      - definition
      - history_fidelity
      - paused
      - needs
      - stale
      properties:
        name:
          type: string
        revision:
          type: integer
          format: int32
        definition:
          $ref: '#/components/schemas/Job'
          description: The body of the `PUT`, without the fields that have their default.
        history_fidelity:
          $ref: '#/components/schemas/HistoryFidelity'
        paused:
          type: boolean
        needs:
          type: array
          items:
            type: string
          description: The jobs that it names in `after`, looks up, joins or reads.
        stale:
          type: boolean
          description: One of those has changed rows since this job's last load.
        next_run_at:
          type:
          - string
          - 'null'
          format: date-time
          description: The next tick of `schedule` or `reconcile`.
        next_reconcile_at:
          type:
          - string
          - 'null'
          format: date-time
          description: When the job next reads everything. One that runs only by request does so in its first load from then on.
        last_success_at:
          type:
          - string
          - 'null'
          format: date-time
          description: Dry runs, verifications and reverts do not count.
        last_run:
          oneOf:
          - $ref: '#/components/schemas/Run'
          - type: 'null'
        lag_seconds:
          type:
          - number
          - 'null'
          format: double
          description: 'For a `replication` or a continuous job: for how long a committed change may have been waiting to be loaded.'
        checkpoint:
          oneOf:
          - $ref: '#/components/schemas/CheckpointView'
            description: Only in the reply to `GET /v1/jobs/{name}`.
          - type: 'null'
        backlog:
          oneOf:
          - $ref: '#/components/schemas/Backlog'
            description: Only in the reply to `GET /v1/jobs/{name}`, for a `trigger` job whose source answers within two seconds.
          - type: 'null'
    Join:
      type: object
      description: Takes columns from a warehouse table.
      required:
      - table
      - match
      properties:
        table:
          $ref: '#/components/schemas/TableName'
        match:
          type: object
          description: '`{ours: theirs}`.'
          additionalProperties:
            type: string
          propertyNames:
            type: string
        take:
          type: object
          description: '`{theirs: new name}`.'
          additionalProperties:
            type: string
          propertyNames:
            type: string
        type:
          $ref: '#/components/schemas/JoinType'
        where:
          type:
          - string
          - 'null'
          description: SQL over the joined table's columns.
        pick:
          type: array
          items:
            type: string
          description: Of several matches, keeps the one that is highest in these columns.
      additionalProperties: false
    JoinType:
      type: string
      enum:
      - left
      - inner
    Latest:
      type: object
      description: Keeps the highest row of each group. NULL is lowest.
      required:
      - order_by
      properties:
        by:
          type: array
          items:
            type: string
        order_by:
          type: array
          items:
            type: string
      additionalProperties: false
    Lookback:
      oneOf:
      - type: integer
        format: int32
        minimum: 0
      - $ref: '#/components/schemas/Period'
    Lookup:
      type: object
      description: Finds a dimension's `dw_key`.
      required:
      - job
      - match
      - as
      properties:
        job:
          type: string
          description: The job that loads the dimension.
        match:
          type: object
          description: '`{ours: theirs}`, covering the dimension''s business key.'
          additionalProperties:
            type: string
          propertyNames:
            type: string
        at:
          type:
          - string
          - 'null'
          description: The column that says which version is meant.
        as:
          type: string
        take:
          type: object
          description: '`{theirs: new name}`.'
          additionalProperties:
            type: string
          propertyNames:
            type: string
        missing:
          oneOf:
          - $ref: '#/components/schemas/Missing'
            description: 'Default: `unknown` where the dimension has an unknown member, else `fail`.'
          - type: 'null'
      additionalProperties: false
    Mask:
      type: string
      description: What replaces a column's values before they reach the warehouse.
      enum:
      - hash
    MethodName:
      type: string
      enum:
      - full
      - watermark
      - trigger
      - log_table
      - window
      - upstream
      - replication
      - files
    Missing:
      type: string
      enum:
      - unknown
      - fail
      - reject
      - infer
    Mistake:
      type: object
      description: What is wrong with one connection or job.
      required:
      - kind
      - name
      - code
      - detail
      properties:
        kind:
          $ref: '#/components/schemas/EntryKind'
        name:
          type: string
        code:
          $ref: '#/components/schemas/Code'
        detail:
          type: string
        hint:
          type:
          - string
          - 'null'
        field:
          type:
          - string
          - 'null'
          description: Counted from the connection or job.
    Mode:
      type: string
      enum:
      - load
      - full
      - verify
      - revert
      - erase
      - unerase
    Moment:
      type: string
      description: A date or time. One with no offset is in `extract.timezone`.
      examples:
      - 2024-03-01T00:00:00Z
    Need:
      type: object
      description: Something that a server lacks.
      required:
      - problem
      - remedy
      properties:
        problem:
          type: string
        remedy:
          type: string
          description: The statement or setting that mends it.
    Notify:
      type: object
      description: A signed webhook for the job's finished runs.
      required:
      - url
      properties:
        url:
          type: string
        events:
          type: array
          items:
            $ref: '#/components/schemas/NotifyEvent'
          description: 'Default: `failed`.'
      additionalProperties: false
    NotifyEvent:
      type: string
      enum:
      - succeeded
      - failed
      - cancelled
    OnDelete:
      type: string
      enum:
      - ignore
      - close
      - mark
      - delete
    OnFail:
      type: string
      enum:
      - reject
      - warn
      - fail
    OnSchemaChange:
      type: string
      enum:
      - evolve
      - fail
    Origin:
      type: string
      description: What queued a run.
      enum:
      - request
      - schedule
      - reconcile
      - after
      - continuous
    Page_Batch:
      type: object
      required:
      - items
      properties:
        items:
          type: array
          items:
            type: object
            required:
            - id
            - status
            - select
            - request
            - queued_at
            - runs
            properties:
              id:
                type: integer
                format: int64
              status:
                type: string
                description: '`running`, `succeeded`, `failed` or `cancelled`.'
              select:
                type: array
                items:
                  type: string
              request:
                $ref: '#/components/schemas/RunRequest'
                description: What each of its runs asks for.
              retries:
                type:
                - integer
                - 'null'
                format: int64
                description: The batch whose unsuccessful jobs this one runs.
              requested_by:
                type:
                - string
                - 'null'
                description: The name of the token that asked for it.
              queued_at:
                type: string
                format: date-time
              finished_at:
                type:
                - string
                - 'null'
                format: date-time
              runs:
                type: array
                items:
                  $ref: '#/components/schemas/BatchRun'
                description: Each job after those that it needs.
        next_cursor:
          type:
          - string
          - 'null'
          description: Pass it as `cursor` for the next page. NULL on the last.
    Page_BatchRun:
      type: object
      required:
      - items
      properties:
        items:
          type: array
          items:
            type: object
            required:
            - job
            - status
            properties:
              job:
                type: string
              status:
                type: string
                description: '`waiting` for a job that it needs, `skipped`, or its run''s.'
              run_id:
                type:
                - integer
                - 'null'
                format: int64
              because_of:
                type:
                - string
                - 'null'
                description: The job whose run did not succeed, or was skipped too.
        next_cursor:
          type:
          - string
          - 'null'
          description: Pass it as `cursor` for the next page. NULL on the last.
    Page_ConnectionView:
      type: object
      required:
      - items
      properties:
        items:
          type: array
          items:
            type: object
            required:
            - name
            - built_in
            properties:
              name:
                type: string
              url:
                type:
                - string
                - 'null'
                description: With `***` for its password.
              url_env:
                type:
                - string
                - 'null'
              url_file:
                type:
                - string
                - 'null'
              max_concurrent_runs:
                type:
                - integer
                - 'null'
                format: int32
                minimum: 0
              unbounded_wal:
                type: boolean
              built_in:
                type: boolean
              retained_bytes:
                type:
                - integer
                - 'null'
                format: int64
                description: How much log the source keeps for the connection's `replication` jobs, if it says so within two seconds.
        next_cursor:
          type:
          - string
          - 'null'
          description: Pass it as `cursor` for the next page. NULL on the last.
    Page_JobView:
      type: object
      required:
      - items
      properties:
        items:
          type: array
          items:
            type: object
            required:
            - name
            - revision
            - definition
            - history_fidelity
            - paused
            - needs
            - stale
            properties:
              name:
                type: string
              revision:
                type: integer
                format: int32
              definition:
                $ref: '#/components/schemas/Job'
                description: The body of the `PUT`, without the fields that have their default.
              history_fidelity:
                $ref: '#/components/schemas/HistoryFidelity'
              paused:
                type: boolean
              needs:
                type: array
                items:
                  type: string
                description: The jobs that it names in `after`, looks up, joins or reads.
              stale:
                type: boolean
                description: One of those has changed rows since this job's last load.
              next_run_at:
                type:
                - string
                - 'null'
                format: date-time
                description: The next tick of `schedule` or `reconcile`.
              next_reconcile_at:
                type:
                - string
                - 'null'
                format: date-time
                description: When the job next reads everything. One that runs only by request does so in its first load from then on.
              last_success_at:
                type:
                - string
                - 'null'
                format: date-time
                description: Dry runs, verifications and reverts do not count.
              last_run:
                oneOf:
                - $ref: '#/components/schemas/Run'
                - type: 'null'
              lag_seconds:
                type:
                - number
                - 'null'
                format: double
                description: 'For a `replication` or a continuous job: for how long a committed change may have been waiting to be loaded.'
              checkpoint:
                oneOf:
                - $ref: '#/components/schemas/CheckpointView'
                  description: Only in the reply to `GET /v1/jobs/{name}`.
                - type: 'null'
              backlog:
                oneOf:
                - $ref: '#/components/schemas/Backlog'
                  description: Only in the reply to `GET /v1/jobs/{name}`, for a `trigger` job whose source answers within two seconds.
                - type: 'null'
        next_cursor:
          type:
          - string
          - 'null'
          description: Pass it as `cursor` for the next page. NULL on the last.
    Page_Reject:
      type: object
      required:
      - items
      properties:
        items:
          type: array
          items:
            type: object
            required:
            - id
            - check
            - row
            properties:
              id:
                type: integer
                format: int64
                description: Orders a run's rejects, and serves as the paging cursor.
              check:
                type: string
              row:
                type: object
        next_cursor:
          type:
          - string
          - 'null'
          description: Pass it as `cursor` for the next page. NULL on the last.
    Page_Revision:
      type: object
      required:
      - items
      properties:
        items:
          type: array
          items:
            type: object
            required:
            - revision
            - definition
            - saved_at
            properties:
              revision:
                type: integer
                format: int32
              definition:
                $ref: '#/components/schemas/Job'
              saved_at:
                type: string
                format: date-time
              saved_by:
                type:
                - string
                - 'null'
                description: The name of the token that saved it.
        next_cursor:
          type:
          - string
          - 'null'
          description: Pass it as `cursor` for the next page. NULL on the last.
    Page_Run:
      type: object
      required:
      - items
      properties:
        items:
          type: array
          items:
            type: object
            required:
            - id
            - job
            - mode
            - dry_run
            - force
            - origin
            - status
            - attempt
            - cancel_requested
            - queued_at
            - rows
            - warnings
            - samples
            - failed_attempts
            properties:
              id:
                type: integer
                format: int64
              job:
                type: string
              revision:
                type:
                - integer
                - 'null'
                format: int32
                description: The revision of the job that the latest attempt used.
              mode:
                $ref: '#/components/schemas/Mode'
              dry_run:
                type: boolean
              force:
                type: boolean
              window:
                oneOf:
                - $ref: '#/components/schemas/TimeRange'
                - type: 'null'
              reverts:
                type:
                - integer
                - 'null'
                format: int64
                description: 'With `mode: revert`, the run that this one undoes.'
              origin:
                $ref: '#/components/schemas/Origin'
              scheduled_for:
                type:
                - string
                - 'null'
                format: date-time
                description: The tick of the schedule that queued the run.
              requested_by:
                type:
                - string
                - 'null'
                description: The name of the token that asked for the run.
              status:
                $ref: '#/components/schemas/Status'
              phase:
                oneOf:
                - $ref: '#/components/schemas/Phase'
                  description: What a running run is doing.
                - type: 'null'
              attempt:
                type: integer
                format: int32
                description: 0 until the run first starts.
              cancel_requested:
                type: boolean
              queued_at:
                type: string
                format: date-time
              retry_at:
                type:
                - string
                - 'null'
                format: date-time
                description: When a run that met a passing fault is tried again.
              started_at:
                type:
                - string
                - 'null'
                format: date-time
              finished_at:
                type:
                - string
                - 'null'
                format: date-time
              rows:
                $ref: '#/components/schemas/Counts'
                description: 'While running: so far.'
              warnings:
                type: array
                items:
                  type: string
              samples:
                type: array
                items:
                  $ref: '#/components/schemas/Sample'
                description: 'Dry runs and `verify`: some of the rows that would change. Empty for the role `viewer`.'
              files:
                type: array
                items:
                  $ref: '#/components/schemas/FileRead'
                description: The files that it has read, in order. Lists of runs, and webhooks, leave them out.
              erased:
                type: array
                items:
                  $ref: '#/components/schemas/Erased'
                description: 'With `mode: erase`: where values went, or in a dry run would go.'
              error:
                oneOf:
                - $ref: '#/components/schemas/RunError'
                - type: 'null'
              failed_attempts:
                type: array
                items:
                  $ref: '#/components/schemas/FailedAttempt'
        next_cursor:
          type:
          - string
          - 'null'
          description: Pass it as `cursor` for the next page. NULL on the last.
    Page_SourceTable:
      type: object
      required:
      - items
      properties:
        items:
          type: array
          items:
            type: object
            required:
            - name
            - kind
            properties:
              name:
                $ref: '#/components/schemas/TableName'
              kind:
                type: string
                description: '`table` or `view`, or `files` for those whose names differ only in their numbers.'
              estimated_rows:
                type:
                - integer
                - 'null'
                format: int64
        next_cursor:
          type:
          - string
          - 'null'
          description: Pass it as `cursor` for the next page. NULL on the last.
    Page_Version:
      type: object
      required:
      - items
      properties:
        items:
          type: array
          items:
            type: object
            description: One version of a business key, oldest first.
            required:
            - current
            - deleted
            - row
            - changes
            properties:
              key:
                type:
                - integer
                - 'null'
                format: int64
                description: The surrogate key.
              valid_from:
                type:
                - string
                - 'null'
              valid_to:
                type:
                - string
                - 'null'
                description: NULL while the version is open, whatever the target's `open_end`.
              current:
                type: boolean
              deleted:
                type: boolean
              run_id:
                type:
                - integer
                - 'null'
                format: int64
              row:
                type: object
                description: The row's own columns, each as PostgreSQL prints it.
              changes:
                type: array
                items:
                  $ref: '#/components/schemas/ColumnChange'
                description: What differs from the version before.
        next_cursor:
          type:
          - string
          - 'null'
          description: Pass it as `cursor` for the next page. NULL on the last.
    Partition:
      type: object
      description: Range partitions, created as rows need them.
      required:
      - column
      - every
      properties:
        column:
          type: string
        every:
          $ref: '#/components/schemas/Period'
      additionalProperties: false
    Period:
      type: string
      description: 'A whole number and a unit: s, m, h, d, w, mo or y.'
      examples:
      - 5m
    Phase:
      type: string
      enum:
      - preparing
      - reading
      - comparing
      - writing
    Pivot:
      type: object
      description: Turns a narrow table wide.
      required:
      - column
      - value
      - into
      properties:
        by:
          type: array
          items:
            type: string
        column:
          type: string
        value:
          type: string
        aggregate:
          type:
          - string
          - 'null'
          description: The name of an aggregate function. Default `sum`.
        into:
          type: object
          description: '`{value of column: new column}`.'
          additionalProperties:
            type: string
          propertyNames:
            type: string
      additionalProperties: false
    Problem:
      type: object
      description: An RFC 9457 problem document. Programs should go by `code`.
      required:
      - title
      - status
      - code
      - detail
      properties:
        title:
          type: string
          description: The phrase of the HTTP status.
        status:
          type: integer
          format: int32
          minimum: 0
        code:
          $ref: '#/components/schemas/Code'
        detail:
          type: string
        hint:
          type:
          - string
          - 'null'
        field:
          type:
          - string
          - 'null'
          description: The field or parameter at fault, such as `target.track[1]`.
        mistakes:
          type: array
          items:
            $ref: '#/components/schemas/Mistake'
          description: 'From `POST /v1/apply`: all that is wrong, of which the rest of this document tells the first.'
    ProjectRequest:
      type: object
      properties:
        connections:
          type: object
          description: By name.
          additionalProperties:
            $ref: '#/components/schemas/Connection'
          propertyNames:
            type: string
        jobs:
          type: object
          description: By name.
          additionalProperties:
            $ref: '#/components/schemas/Job'
          propertyNames:
            type: string
        delete:
          type: array
          items:
            type: string
          description: Jobs to delete, if they exist.
        prune:
          type: boolean
          description: Delete every job that `jobs` leaves out.
        dry_run:
          type: boolean
          description: Check and report, but save nothing.
        no_check:
          type: boolean
          description: Ask no source. Costs are then only those that the catalog shows.
      additionalProperties: false
    Reconcile:
      type: string
      description: A cron expression, or `never`.
      examples:
      - 0 3 * * *
    Reject:
      type: object
      required:
      - id
      - check
      - row
      properties:
        id:
          type: integer
          format: int64
          description: Orders a run's rejects, and serves as the paging cursor.
        check:
          type: string
        row:
          type: object
    Revision:
      type: object
      required:
      - revision
      - definition
      - saved_at
      properties:
        revision:
          type: integer
          format: int32
        definition:
          $ref: '#/components/schemas/Job'
        saved_at:
          type: string
          format: date-time
        saved_by:
          type:
          - string
          - 'null'
          description: The name of the token that saved it.
    Rollup:
      oneOf:
      - type: array
        items:
          type: string
      - type: array
        items:
          type: array
          items:
            type: string
    Rows:
      type: string
      description: '`state`: one row per key. `events`: many dated rows per key.'
      enum:
      - state
      - events
    Run:
      type: object
      required:
      - id
      - job
      - mode
      - dry_run
      - force
      - origin
      - status
      - attempt
      - cancel_requested
      - queued_at
      - rows
      - warnings
      - samples
      - failed_attempts
      properties:
        id:
          type: integer
          format: int64
        job:
          type: string
        revision:
          type:
          - integer
          - 'null'
          format: int32
          description: The revision of the job that the latest attempt used.
        mode:
          $ref: '#/components/schemas/Mode'
        dry_run:
          type: boolean
        force:
          type: boolean
        window:
          oneOf:
          - $ref: '#/components/schemas/TimeRange'
          - type: 'null'
        reverts:
          type:
          - integer
          - 'null'
          format: int64
          description: 'With `mode: revert`, the run that this one undoes.'
        origin:
          $ref: '#/components/schemas/Origin'
        scheduled_for:
          type:
          - string
          - 'null'
          format: date-time
          description: The tick of the schedule that queued the run.
        requested_by:
          type:
          - string
          - 'null'
          description: The name of the token that asked for the run.
        status:
          $ref: '#/components/schemas/Status'
        phase:
          oneOf:
          - $ref: '#/components/schemas/Phase'
            description: What a running run is doing.
          - type: 'null'
        attempt:
          type: integer
          format: int32
          description: 0 until the run first starts.
        cancel_requested:
          type: boolean
        queued_at:
          type: string
          format: date-time
        retry_at:
          type:
          - string
          - 'null'
          format: date-time
          description: When a run that met a passing fault is tried again.
        started_at:
          type:
          - string
          - 'null'
          format: date-time
        finished_at:
          type:
          - string
          - 'null'
          format: date-time
        rows:
          $ref: '#/components/schemas/Counts'
          description: 'While running: so far.'
        warnings:
          type: array
          items:
            type: string
        samples:
          type: array
          items:
            $ref: '#/components/schemas/Sample'
          description: 'Dry runs and `verify`: some of the rows that would change. Empty for the role `viewer`.'
        files:
          type: array
          items:
            $ref: '#/components/schemas/FileRead'
          description: The files that it has read, in order. Lists of runs, and webhooks, leave them out.
        erased:
          type: array
          items:
            $ref: '#/components/schemas/Erased'
          description: 'With `mode: erase`: where values went, or in a dry run would go.'
        error:
          oneOf:
          - $ref: '#/components/schemas/RunError'
          - type: 'null'
        failed_attempts:
          type: array
          items:
            $ref: '#/components/schemas/FailedAttempt'
    RunError:
      type: object
      required:
      - code
      - message
      properties:
        code:
          $ref: '#/components/schemas/Code'
        message:
          type: string
        hint:
          type:
          - string
          - 'null'
        field:
          type:
          - string
          - 'null'
          description: The job's field at fault.
    RunRequest:
      type: object
      properties:
        mode:
          $ref: '#/components/schemas/Mode'
          default: load
        dry_run:
          type: boolean
          description: Count and sample what would change, and change nothing.
          default: false
        force:
          type: boolean
          description: Pass the delete guard.
          default: false
        window:
          oneOf:
          - $ref: '#/components/schemas/TimeRange'
            description: '`window` jobs: load this range, leaving the checkpoint where it is.'
          - type: 'null'
          default: null
      additionalProperties: false
    RunningTotal:
      type: object
      required:
      - order_by
      - value
      - as
      properties:
        by:
          type: array
          items:
            type: string
        order_by:
          type: array
          items:
            type: string
        value:
          type: string
        as:
          type: string
      additionalProperties: false
    RunsOn:
      type: string
      enum:
      - source
      - warehouse
    Sample:
      type: object
      description: A row that a run would change.
      required:
      - change
      - row
      - columns
      properties:
        change:
          type: string
          description: '`new`, `changed`, `corrected`, `completed`, `returning` or `deleted`.'
        row:
          type: object
        columns:
          type: array
          items:
            type: string
          description: The columns that differ from the target's.
    Schedule:
      type: object
      description: One of `cron`, with an optional `timezone`, `every` and `continuous`.
      properties:
        cron:
          oneOf:
          - $ref: '#/components/schemas/Cron'
          - type: 'null'
        timezone:
          type:
          - string
          - 'null'
          example: Europe/Oslo
        every:
          oneOf:
          - $ref: '#/components/schemas/Period'
          - type: 'null'
        continuous:
          type: boolean
          description: Load whenever there is something to load.
      additionalProperties: false
    Script:
      type: object
      required:
      - statements
      properties:
        statements:
          type: array
          items:
            $ref: '#/components/schemas/Statement'
    Server:
      type: object
      description: The server that answered a connection test.
      required:
      - version
      - database
      - user
      - standby
      - tls
      properties:
        version:
          type: string
          description: Such as `PostgreSQL 15.4`.
        database:
          type: string
        user:
          type: string
        standby:
          type: boolean
        tls:
          type: boolean
        replication_needs:
          type: array
          items:
            $ref: '#/components/schemas/Need'
          description: 'What stands in the way of `method: replication`. Empty if the server is ready for it.'
    Severity:
      type: string
      enum:
      - fail
      - warn
    Source:
      type: object
      required:
      - connection
      properties:
        connection:
          type: string
        table:
          oneOf:
          - $ref: '#/components/schemas/TableName'
            description: A table or view. Give this, `query` or `files`.
          - type: 'null'
        query:
          type:
          - string
          - 'null'
          description: One SELECT in the source's dialect.
        files:
          type:
          - string
          - 'null'
          description: A pattern for files beneath the connection's folder, such as `customers_*.csv`.
        types:
          type: object
          description: The PostgreSQL types of the files' columns. In CSV and workbooks any other is `text`.
          additionalProperties:
            type: string
          propertyNames:
            type: string
        format:
          $ref: '#/components/schemas/FileFormat'
        file_column:
          type:
          - string
          - 'null'
          description: A further column, which holds each row's file name.
        columns:
          type:
          - array
          - 'null'
          items:
            type: string
          description: 'The columns to read. Default: all.'
        exclude:
          type: array
          items:
            type: string
        mask:
          type: object
          description: Columns whose values are replaced before they reach the warehouse.
          additionalProperties:
            $ref: '#/components/schemas/Mask'
          propertyNames:
            type: string
        where:
          type:
          - string
          - 'null'
          description: A filter in the source's dialect. A row that stops matching counts as deleted.
        deleted_when:
          type:
          - string
          - 'null'
          description: SQL over the row read; where true, the row counts as deleted.
        on_bad_value:
          $ref: '#/components/schemas/BadValue'
        rows:
          $ref: '#/components/schemas/Rows'
      additionalProperties: false
    SourceTable:
      type: object
      required:
      - name
      - kind
      properties:
        name:
          $ref: '#/components/schemas/TableName'
        kind:
          type: string
          description: '`table` or `view`, or `files` for those whose names differ only in their numbers.'
        estimated_rows:
          type:
          - integer
          - 'null'
          format: int64
    SqlStep:
      oneOf:
      - type: string
      - type: object
        required:
        - query
        properties:
          query:
            type: string
          per_row:
            type: boolean
            description: The author's word that each output row depends on one input row.
      description: One SELECT that reads from `input`.
    Statement:
      type: object
      description: One statement, as planned or as executed. Its text holds no row's values.
      required:
      - name
      - runs_on
      - sql
      properties:
        name:
          type: string
        runs_on:
          $ref: '#/components/schemas/RunsOn'
        sql:
          type: string
          description: Starts with a `--` comment that says what it is for, and has no closing semicolon.
        rows:
          type:
          - integer
          - 'null'
          format: int64
          description: 'Once executed: the rows that it wrote or returned.'
        duration_ms:
          type:
          - number
          - 'null'
          format: double
          description: 'Once executed: how long it took.'
        plan:
          type:
          - string
          - 'null'
          description: 'With `?explain=true`: the database''s plan.'
    Status:
      type: string
      enum:
      - queued
      - running
      - succeeded
      - failed
      - cancelled
    Step:
      oneOf:
      - type: object
        description: Adds or replaces columns. Each expression sees the step's input.
        required:
        - derive
        properties:
          derive:
            type: object
            description: Adds or replaces columns. Each expression sees the step's input.
            additionalProperties:
              type: string
            propertyNames:
              type: string
      - type: object
        description: A row filtered out counts as deleted.
        required:
        - filter
        properties:
          filter:
            type: string
            description: A row filtered out counts as deleted.
      - type: object
        required:
        - select
        properties:
          select:
            type: array
            items:
              type: string
      - type: object
        description: '`{old: new}`.'
        required:
        - rename
        properties:
          rename:
            type: object
            description: '`{old: new}`.'
            additionalProperties:
              type: string
            propertyNames:
              type: string
      - type: object
        description: Fills NULLs, in these columns only.
        required:
        - defaults
        properties:
          defaults:
            type: object
            description: Fills NULLs, in these columns only.
            additionalProperties: {}
            propertyNames:
              type: string
      - type: object
        required:
        - bucket
        properties:
          bucket:
            $ref: '#/components/schemas/Bucket'
      - type: object
        required:
        - join
        properties:
          join:
            $ref: '#/components/schemas/Join'
      - type: object
        required:
        - latest
        properties:
          latest:
            $ref: '#/components/schemas/Latest'
      - type: object
        required:
        - aggregate
        properties:
          aggregate:
            $ref: '#/components/schemas/Aggregate'
      - type: object
        required:
        - pivot
        properties:
          pivot:
            $ref: '#/components/schemas/Pivot'
      - type: object
        required:
        - running_total
        properties:
          running_total:
            $ref: '#/components/schemas/RunningTotal'
      - type: object
        required:
        - lookup
        properties:
          lookup:
            $ref: '#/components/schemas/Lookup'
      - type: object
        required:
        - sql
        properties:
          sql:
            $ref: '#/components/schemas/SqlStep'
    Strategy:
      type: string
      enum:
      - scd1
      - scd2
      - scd3
      - replace
      - append
    SuggestionRequest:
      type: object
      required:
      - tables
      properties:
        tables:
          type: array
          items:
            $ref: '#/components/schemas/TableName'
          description: The source's tables.
        target:
          oneOf:
          - $ref: '#/components/schemas/TableName'
            description: 'For one table: the table to load into. If it holds history already, the job takes that over.'
          - type: 'null'
        schema:
          type:
          - string
          - 'null'
          description: Where the targets go. Default `dw`.
        prefix:
          type:
          - string
          - 'null'
          description: Put before the name of each job and target.
      additionalProperties: false
    Suggestions:
      type: object
      required:
      - jobs
      properties:
        jobs:
          type: object
          description: By name.
          additionalProperties:
            $ref: '#/components/schemas/Job'
          propertyNames:
            type: string
    TableName:
      type: string
      description: '`table` or `schema.table`; double quotes protect a dot.'
      examples:
      - dw.dim_customer
    Target:
      type: object
      required:
      - table
      - strategy
      properties:
        table:
          $ref: '#/components/schemas/TableName'
          description: Created if missing; an existing table is checked and used as it is.
        strategy:
          $ref: '#/components/schemas/Strategy'
        key:
          type: array
          items:
            type: string
          description: The business key. Required, except for `replace`.
        slice:
          type: object
          description: Constant columns, which join the rows and the key. Jobs whose slices differ may share a table.
        track:
          type:
          - array
          - 'null'
          items:
            type: string
          description: 'Columns whose change matters. Default: all that have no other role.'
        overwrite:
          type: array
          items:
            type: string
          description: Columns corrected in place, on every version.
        fixed:
          type: array
          items:
            type: string
          description: Columns that keep their first value.
        effective:
          type:
          - string
          - 'null'
          description: The column that dates a change.
        on_delete:
          $ref: '#/components/schemas/OnDelete'
        history:
          type:
          - array
          - 'null'
          items:
            $ref: '#/components/schemas/History'
          description: '`scd2`: how versions are told apart. Default: all three.'
        key_step:
          type:
          - integer
          - 'null'
          format: int32
          description: '`scd2`: `dw_key` is n × this + the version''s ordinal.'
          minimum: 0
        open_end:
          type:
          - string
          - 'null'
          description: '`dw_valid_to` of a current version: a date, a time or `infinity`. Default NULL.'
        names:
          type: object
          description: 'Other names for bookkeeping columns. `key: null` and `run_id: null` leave those out.'
        max_delete_ratio:
          type:
          - number
          - 'null'
          format: double
          description: The share of live rows that one run may delete. Default 0.5.
        on_schema_change:
          $ref: '#/components/schemas/OnSchemaChange'
        unknown_member:
          type:
          - object
          - 'null'
          description: Column values of the row whose `dw_key` is -1.
        inferred_members:
          type: boolean
          description: Lets lookups add placeholder rows.
        partition:
          oneOf:
          - $ref: '#/components/schemas/Partition'
          - type: 'null'
        indexes:
          type: array
          items:
            $ref: '#/components/schemas/Index'
        undo:
          type:
          - boolean
          - 'null'
          description: Keep what `revert` needs. Default true; false for `replace`.
        distribute_by:
          type:
          - string
          - 'null'
          description: 'Citus: the distribution column, or `reference`.'
      additionalProperties: false
    TimeRange:
      type: object
      description: '`[from, to)`.'
      required:
      - from
      - to
      properties:
        from:
          $ref: '#/components/schemas/Moment'
        to:
          $ref: '#/components/schemas/Moment'
      additionalProperties: false
    Version:
      type: object
      description: One version of a business key, oldest first.
      required:
      - current
      - deleted
      - row
      - changes
      properties:
        key:
          type:
          - integer
          - 'null'
          format: int64
          description: The surrogate key.
        valid_from:
          type:
          - string
          - 'null'
        valid_to:
          type:
          - string
          - 'null'
          description: NULL while the version is open, whatever the target's `open_end`.
        current:
          type: boolean
        deleted:
          type: boolean
        run_id:
          type:
          - integer
          - 'null'
          format: int64
        row:
          type: object
          description: The row's own columns, each as PostgreSQL prints it.
        changes:
          type: array
          items:
            $ref: '#/components/schemas/ColumnChange'
          description: What differs from the version before.
  securitySchemes:
    token:
      type: http
      scheme: bearer
security:
- token: []
- {}
tags:
- name: connections
  description: Where sources are.
- name: jobs
  description: What is loaded, and how.
- name: runs
  description: Loads that are waiting, in progress or over.
- name: batches
  description: Several jobs, run by one request.
- name: system
  description: The daemon itself.
