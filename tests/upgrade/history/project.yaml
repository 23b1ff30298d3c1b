# The jobs whose stored state is kept in ../format-1. Changes are retained for as long as the fixture may be used.
connections:
  shop: {url_env: SHOP_URL}
jobs:
  full_scd2:
    source: {connection: shop, table: customers, exclude: [secret]}
    target: {table: dw.full_scd2, strategy: scd2, key: [ID], track: [city], on_delete: close}
  full_by_keys:
    source: {connection: shop, table: products}
    target: {table: dw.full_by_keys, strategy: scd1, key: [sku], on_delete: delete, names: {key: null, run_id: null}}
  full_replace:
    source: {connection: shop, table: products}
    target: {table: dw.full_replace, strategy: replace, undo: true}
  full_odd_key:
    source: {connection: shop, table: readings}
    extract: {timezone: Europe/Oslo}
    checks: [{name: positive, sql: value > 0}]
    target: {table: dw.full_odd_key, strategy: scd1, key: [site, indoors, at]}

  watermark_scd2:
    source: {connection: shop, table: customers, exclude: [secret]}
    extract: {method: watermark, column: updated_at, lookback: 0s}
    checks: [{name: named, sql: "name <> ''"}]
    target: {table: dw.watermark_scd2, strategy: scd2, key: [id], overwrite: [name], max_delete_ratio: 0.7}
  watermark_scd3:
    source: {connection: shop, table: customers, columns: [id, name, city, updated_at]}
    extract: {method: watermark, column: updated_at}
    transform: [{rename: {id: customer_id}}]
    checks: [{name: named, sql: "name <> ''"}]
    target: {table: dw.watermark_scd3, strategy: scd3, key: [customer_id], fixed: [name]}
  watermark_computed:
    source: {connection: shop, table: orders}
    extract: {method: watermark, column: updated_at}
    transform: [{derive: {code: "'é-' || id"}}, {bucket: {column: amount, edges: [0, 20.5], as: band}}]
    checks: [{name: positive, sql: amount > 0}]
    target: {table: dw.watermark_computed, strategy: scd1, key: [code]}
  watermark_followed:
    source: {connection: shop, table: accounts}
    extract: {method: watermark, column: updated_at}
    target: {table: dw.watermark_followed, strategy: scd1, key: [login], on_delete: delete}

  trigger_scd2:
    source: {connection: shop, table: products}
    extract: {method: trigger, retain: 99y}
    target: {table: dw.trigger_scd2, strategy: scd2, key: [sku], on_delete: close}
  trigger_scd1:
    source: {connection: shop, table: products}
    extract: {method: trigger, retain: 99y}
    target: {table: dw.trigger_scd1, strategy: scd1, key: [sku], on_delete: delete}
  trigger_grouped:
    source: {connection: shop, table: orders}
    extract: {method: trigger, retain: 99y, regroup: [customer_id]}
    transform: [{aggregate: {by: [customer_id], measures: {total: sum(amount), least: min(amount)}}}]
    checks: [{name: positive, sql: '"least" > 0'}]
    target: {table: dw.trigger_grouped, strategy: scd1, key: [customer_id], on_delete: delete}

  log_scd1:
    source: {connection: shop, table: accounts}
    extract: {method: log_table, table: account_log, id: seq}
    checks: [{name: solvent, sql: balance >= 0}]
    target: {table: dw.log_scd1, strategy: scd1, key: [id], on_delete: mark}

  window_append:
    source: {connection: shop, table: orders}
    extract: {method: window, column: placed_on, every: 1d}
    checks: [{name: positive, sql: amount > 0}]
    target: {table: dw.window_append, strategy: append, key: [id], undo: false}
  window_replace:
    source: {connection: shop, table: orders}
    extract: {method: window, column: placed_on, every: 1d}
    checks: [{name: positive, sql: amount > 0}]
    target: {table: dw.window_replace, strategy: replace, undo: true}

  events:
    source: {connection: shop, table: prices, rows: events}
    extract: {method: watermark, column: updated_at}
    checks: [{name: positive, sql: price > 0}]
    target: {table: events, strategy: scd2, key: [sku], track: [price], effective: since}
  events_quoted:
    source: {connection: shop, table: prices, rows: events}
    extract: {method: watermark, column: updated_at}
    checks: [{name: positive, sql: price > 0}]
    target:
      table: 'Mart."Prices v1.2 of every article that the café ever had on sale"'
      strategy: scd2
      key: [sku]
      track: [price]
      effective: since
  # Deleted after the last load.
  retired:
    source: {connection: shop, table: prices, rows: events, where: price > 0}
    target: {table: dw.retired, strategy: scd2, key: [sku], track: [price], effective: since}
