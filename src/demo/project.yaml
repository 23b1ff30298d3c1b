jobs:
  dim_customer:
    source: {connection: shop, table: customers}
    extract: {method: watermark, column: updated_at}
    target:
      table: dw.dim_customer
      strategy: scd2
      key: [id]
      overwrite: [email]
      effective: updated_at
      unknown_member: {name: Guest}

  dim_product:
    source: {connection: shop, table: products}
    extract: {method: replication}
    target: {table: dw.dim_product, strategy: scd2, key: [id], on_delete: close}

  fact_order:
    source: {connection: shop, table: orders}
    extract: {method: watermark, column: id}
    transform:
      - lookup: {job: dim_customer, match: {customer_id: id}, at: ordered_at, as: customer_key}
      - lookup: {job: dim_product, match: {product_id: id}, at: ordered_at, as: product_key, take: {price: unit_price}}
      - derive: {amount: quantity * unit_price}
    checks:
      - {name: positive_quantity, sql: quantity > 0}
    target: {table: dw.fact_order, strategy: append, key: [id]}

  sales_by_product:
    source: {connection: warehouse, table: dw.fact_order}
    transform:
      - aggregate: {by: [product_id], measures: {orders: count(*), revenue: sum(amount)}}
    target: {table: dw.sales_by_product, strategy: scd1, key: [product_id]}
    after: [fact_order]
