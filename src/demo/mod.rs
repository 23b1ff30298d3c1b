//! A sample shop, the jobs that load it into a star schema, and things that happen in it.

use anyhow::Result;
use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgConnection};

/// Its jobs are in an order that they can run in.
pub const PROJECT: &str = include_str!("project.yaml");

/// The job and key whose history [`DAYS`] makes.
pub const CUSTOMER: (&str, &str) = ("dim_customer", "7");
pub const PRODUCT: (&str, &str) = ("dim_product", "3");

pub struct Day {
    pub story: &'static str,
    transactions: &'static [&'static str],
}

pub const DAYS: [Day; 2] = [
    Day {
        story: "Customer 7 moves and orders. Product 3 changes price twice between two loads.",
        transactions: &[
            "UPDATE customers SET city = 'Bergen', updated_at = now() WHERE id = 7",
            "UPDATE products SET price = 14.00 WHERE id = 3",
            "INSERT INTO orders (customer_id, product_id, quantity) VALUES (7, 3, 2)",
            "UPDATE products SET price = 21.00 WHERE id = 3",
        ],
    },
    Day {
        story: "Customer 7 turns gold. Product 20 is withdrawn. A guest orders, and one order is for nothing.",
        transactions: &[
            "UPDATE customers SET tier = 'gold', updated_at = now() WHERE id = 7",
            "DELETE FROM products WHERE id = 20",
            "INSERT INTO orders (customer_id, product_id, quantity) VALUES (NULL, 5, 1), (12, 5, 0)",
        ],
    },
];

pub const LIVE: Day =
    Day { story: "Product 3 goes on sale.", transactions: &["UPDATE products SET price = 9.50 WHERE id = 3"] };

const TRADE: &str = "
    UPDATE customers
       SET tier = pick((random() * 99)::int, 'basic', 'silver', 'gold'), updated_at = now()
     WHERE id = (SELECT 1 + floor(random() * 200));
    UPDATE products
       SET price = price + 0.5
     WHERE id = (SELECT 1 + floor(random() * 60));
    INSERT INTO orders (customer_id, product_id, quantity)
    VALUES (1 + floor(random() * 200), 1 + floor(random() * 19), 1 + floor(random() * 3))";

pub struct Shop(PgConnection);

impl Shop {
    /// Fills an empty database.
    pub async fn open(database: &PgConnectOptions) -> Result<Self> {
        let mut shop = Self(database.connect().await?);
        shop.execute(include_str!("shop.sql")).await?;
        Ok(shop)
    }

    pub async fn live(&mut self, day: &Day) -> Result<()> {
        for transaction in day.transactions {
            self.execute(transaction).await?;
        }
        Ok(())
    }

    /// An order, and a few random changes.
    pub async fn trade(&mut self) -> Result<()> {
        self.execute(TRADE).await
    }

    async fn execute(&mut self, sql: &'static str) -> Result<()> {
        sqlx::raw_sql(sql).execute(&mut self.0).await?;
        Ok(())
    }
}
