# A billing warehouse. docs/cookbook.md explains each job.
connections:
  billing: {url_env: BILLING_URL}

jobs:
  offices:
    source: {connection: billing, table: offices}
    target: {table: stage.offices, strategy: replace}
    schedule: {cron: "0 2 * * *"}

  towns:
    source: {connection: billing, table: towns}
    target: {table: stage.towns, strategy: scd1, key: [id], on_delete: delete}
    schedule: {cron: "0 2 * * *"}

  dim_date:
    source:
      connection: billing
      query: >
        SELECT day, extract(year FROM day)::integer AS year, extract(isodow FROM day)::integer AS weekday, holiday
        FROM (SELECT date '2024-01-01' + n AS day FROM generate_series(0, 3652) AS n) AS days
        LEFT JOIN holidays USING (day)
    target: {table: dw.dim_date, strategy: scd1, key: [day]}
    schedule: {cron: "0 2 * * *"}

  dim_product:
    source: {connection: billing, table: products}
    target: {table: dw.dim_product, strategy: scd1, key: [id], on_delete: mark, unknown_member: {name: No product}}
    schedule: {cron: "0 2 * * *"}

  dim_subscriber:
    source: {connection: billing, table: subscribers}
    extract: {method: watermark, column: updated_at}
    transform:
      - join: {table: stage.offices, match: {office_id: id}, take: {office: office, town_id: town_id}}
      - join: {table: stage.towns, match: {town_id: id}, take: {city: city, town: town}}
      - derive:
          name: initcap(regexp_replace(trim(name), '\s+', ' ', 'g'))
          phone: regexp_replace(phone, '\D', '', 'g')
      - defaults: {city: undefined, town: undefined, office: undefined}
    target:
      table: dw.dim_subscriber
      strategy: scd2
      key: [id]
      overwrite: [name]
      effective: updated_at
      on_delete: close
      unknown_member: {name: Unknown, city: undefined, town: undefined, office: undefined}
      indexes:
        - {expression: lower(name) text_pattern_ops}
    after: [offices, towns]

  voice_subscriptions:
    source:
      connection: billing
      table: subscriptions
      columns: [id, subscriber_id, product_id, started, ended]
      where: category = 'voice'
    transform:
      - derive: {running: ended IS NULL}
    target: {table: stage.voice_subscriptions, strategy: scd1, key: [id], on_delete: delete}
    schedule: {cron: "0 2 * * *"}

  voice_plans:
    source: {connection: billing, table: subscribers, columns: [id, opened]}
    transform:
      - join:
          table: stage.voice_subscriptions
          match: {id: subscriber_id}
          take: {product_id: product_id}
          pick: [running, ended, started]
      - lookup: {job: dim_product, match: {product_id: id}, as: product_key}
    target: {table: dw.voice_plans, strategy: scd1, key: [id], on_delete: delete}
    after: [voice_subscriptions, dim_product]

  bills:
    source: {connection: billing, table: charges}
    extract: {method: trigger, regroup: [subscriber_id]}
    transform:
      - pivot:
          by: [subscriber_id]
          column: code
          value: cents
          aggregate: sum
          into: {RENT: rent_cents, CALL: call_cents, DATA: data_cents}
    target: {table: dw.bills, strategy: scd1, key: [subscriber_id], on_delete: delete}
    schedule: {every: 5m}

  charge_lists:
    source: {connection: billing, table: charges}
    extract: {method: trigger, regroup: [subscriber_id]}
    transform:
      - aggregate:
          by: [subscriber_id]
          measures:
            codes: string_agg(DISTINCT code, ',' ORDER BY code)
            amounts: array_agg(cents ORDER BY id)
    target: {table: dw.charge_lists, strategy: scd1, key: [subscriber_id], on_delete: delete}
    schedule: {every: 5m}

  last_operations:
    source: {connection: billing, table: operations}
    extract: {method: trigger, regroup: [subscriber_id]}
    transform:
      - filter: NOT voided
      - latest: {by: [subscriber_id], order_by: [done_at, id]}
    target: {table: dw.last_operations, strategy: scd1, key: [subscriber_id], on_delete: delete}
    schedule: {every: 5m}

  subscriptions_to_date:
    source: {connection: billing, table: subscriptions, columns: [product_id, started]}
    transform:
      - derive: {month: "date_trunc('month', started::timestamp)::date"}
      - aggregate: {by: [product_id, month], measures: {added: count(*)}}
      - running_total: {by: [product_id], order_by: [month], value: added, as: to_date}
    target: {table: dw.subscriptions_to_date, strategy: replace}
    schedule: {cron: "0 2 * * *"}

  fact_call:
    source: {connection: billing, table: calls}
    extract: {method: watermark, column: id}
    transform:
      - derive:
          minutes: ceil(seconds / 60.0)::integer
          fee: (cents / 100.0)::numeric(10, 2)
          day: (started_at AT TIME ZONE 'UTC')::date
          month: date_trunc('month', started_at AT TIME ZONE 'UTC')::date
      - bucket: {column: fee, as: fee_band, edges: [1, 5]}
      - lookup:
          job: dim_subscriber
          match: {subscriber_id: id}
          at: started_at
          as: subscriber_key
          take: {city: city}
    checks:
      - {name: plausible_length, sql: seconds BETWEEN 0 AND 86400}
    target:
      table: dw.fact_call
      strategy: append
      key: [id]
      partition: {column: day, every: 1mo}
      indexes:
        - {columns: [started_at], using: brin}
        - {columns: [subscriber_key, day]}
    after: [dim_subscriber]

  call_statistics:
    source: {connection: warehouse, table: dw.fact_call}
    extract: {method: upstream, regroup: [day]}
    transform:
      - aggregate:
          by: [day, city]
          measures:
            calls: count(*)
            revenue: sum(fee)
            mean_minutes: round(avg(minutes), 2)
            fee_variance: round(var_samp(fee), 4)
            fee_deviation: round(stddev_samp(fee), 4)
    target: {table: dw.call_statistics, strategy: scd1, key: [day, city], on_delete: delete}
    after: [fact_call]

  revenue:
    source: {connection: warehouse, table: dw.fact_call, columns: [subscriber_key, day, month, fee]}
    transform:
      - join: {table: dw.dim_subscriber, match: {subscriber_key: dw_key}, take: {city: city, town: town, office: office}}
      - join: {table: dw.dim_date, match: {day: day}, take: {year: year}}
      - aggregate:
          rollup: [[year, month, day], [city, town, office]]
          measures: {revenue: sum(fee)}
    target: {table: dw.revenue, strategy: replace}
    after: [fact_call, dim_date]
