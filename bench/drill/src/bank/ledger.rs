//! Two sets of books in PostgreSQL, kept under the same locks. Only one of them checks fences.

use test_databases::{Database, Sql};

pub struct Ledger(Sql);

/// An account's next order in each of the books, as a holder has read it.
pub struct Claim {
    account: usize,
    unfenced: String,
    /// With the fence. `None` without one, or if the books have seen a greater one.
    fenced: Option<(String, i64)>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Figures {
    pub payments: u64,
    pub twice_without_fences: u64,
    pub twice_with_fences: u64,
    /// Holders whose fence was no greater than an earlier holder's.
    pub fences_out_of_order: u64,
}

impl Ledger {
    pub fn create(database: &Database, accounts: usize) -> Self {
        let mut ledger = Self::open(database);
        ledger.0.run(format!(
            "DROP TABLE IF EXISTS accounts, payments;
             CREATE TABLE accounts (id int, is_fenced bool, next_order int DEFAULT 0,
                 fence int8 DEFAULT 0, refusals int DEFAULT 0, PRIMARY KEY (id, is_fenced));
             INSERT INTO accounts SELECT generate_series(0, {accounts} - 1), is_fenced
                 FROM (VALUES (true), (false)) AS books (is_fenced);
             CREATE TABLE payments (account int, is_fenced bool, paid_order int)"
        ));
        ledger
    }

    pub fn open(database: &Database) -> Self {
        Self(database.connect())
    }

    pub fn claim(&mut self, account: usize, fence: Option<i64>) -> Claim {
        let row = |is_fenced| format!("id = {account} AND is_fenced = {is_fenced}");
        let unfenced =
            self.0.value(format!("SELECT next_order FROM accounts WHERE {}", row(false)));
        let fenced = fence.and_then(|fence| {
            let row = row(true);
            let mut rows = self.0.run(format!(
                "UPDATE accounts SET fence = {fence} WHERE {row} AND fence < {fence} RETURNING next_order"
            ));
            if rows.is_empty() {
                self.0.run(format!("UPDATE accounts SET refusals = refusals + 1 WHERE {row}"));
            }
            Some((rows.pop()?.pop()?, fence))
        });
        Claim { account, unfenced, fenced }
    }

    pub fn pay(&mut self, Claim { account, unfenced, fenced }: Claim) {
        let fenced = fenced.map(|(order, fence)| (order, format!("is_fenced AND fence = {fence}")));
        for (order, book) in fenced.into_iter().chain([(unfenced, "NOT is_fenced".to_owned())]) {
            self.0.run(format!(
                "WITH paid AS (UPDATE accounts SET next_order = greatest(next_order, {order} + 1)
                     WHERE id = {account} AND {book} RETURNING id, is_fenced)
                 INSERT INTO payments SELECT id, is_fenced, {order} FROM paid"
            ));
        }
    }

    pub fn figures(&mut self) -> Figures {
        let mut number = |query: &str| self.0.value(query).parse().expect("a count");
        let twice = "SELECT count(*) - count(DISTINCT (account, paid_order)) FROM payments WHERE";
        Figures {
            payments: number("SELECT count(*) FROM payments WHERE NOT is_fenced"),
            twice_without_fences: number(&format!("{twice} NOT is_fenced")),
            twice_with_fences: number(&format!("{twice} is_fenced")),
            fences_out_of_order: number("SELECT sum(refusals) FROM accounts"),
        }
    }
}
