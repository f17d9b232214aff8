//! What was used, summed by quarters of an hour, at one of which every time zone's day begins.

use std::{cmp::Reverse, collections::BTreeMap};

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::{Transaction, params};

use super::Db;
use crate::{
    model::{SessionId, Usage},
    protocol::{AgentUsage, Day, DayUsage, SessionUsage, UsageReport},
};

const QUARTER: i64 = 15 * 60;

pub struct Spent {
    pub session: SessionId,
    pub agent: String,
    pub at: Timestamp,
    pub usage: Usage,
    pub is_imported: bool,
}

impl Spent {
    pub(super) fn add(&self, transaction: &Transaction) -> Result<()> {
        let Usage { input_tokens, cached_tokens, output_tokens, cost_usd, .. } = self.usage;
        // An agent can say anything, and no sum may overflow.
        let [input, cached, output] = [input_tokens, cached_tokens, output_tokens]
            .map(|count| u32::try_from(count).unwrap_or(u32::MAX));
        let sql = "INSERT INTO usage VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT DO UPDATE
                   SET input = input + ?5, cached = cached + ?6, output = output + ?7, cost = coalesce(cost + ?8, cost, ?8)";
        let quarter = self.at.as_second() / QUARTER;
        transaction.prepare_cached(sql)?.execute(params![
            quarter,
            self.session.0,
            self.agent,
            self.is_imported,
            input,
            cached,
            output,
            cost_usd
        ])?;
        Ok(())
    }
}

/// Reads a usage from four columns, starting at `first`.
fn usage_at(row: &rusqlite::Row, first: usize) -> rusqlite::Result<Usage> {
    let count = |offset: usize| row.get(first + offset).map(i64::cast_unsigned);
    Ok(Usage {
        input_tokens: count(0)?,
        cached_tokens: count(1)?,
        output_tokens: count(2)?,
        cost_usd: row.get(first + 3)?,
        ..Usage::default()
    })
}

impl Db {
    /// What the agents that ran here have used since `start`, without imports.
    pub fn spent_since(&self, start: Timestamp) -> Result<Usage> {
        let sql =
            "SELECT coalesce(sum(input), 0), coalesce(sum(cached), 0), coalesce(sum(output), 0), sum(cost)
                   FROM usage WHERE quarter >= ? AND NOT imported";
        Ok(self.0.query_one(sql, [start.as_second() / QUARTER], |row| usage_at(row, 0))?)
    }

    pub fn usage(&self, days: &[Day]) -> Result<UsageReport> {
        let mut report = UsageReport {
            days: days.iter().map(|day| DayUsage { day: day.day, usage: Usage::default() }).collect(),
            limits: self.rate_limits()?,
            ..UsageReport::default()
        };
        let (mut agents, mut sessions) = (BTreeMap::<String, Usage>::new(), BTreeMap::<i64, Usage>::new());
        let mut query = self.0.prepare_cached(
            "SELECT quarter, session, agent, input, cached, output, cost FROM usage WHERE quarter >= ?",
        )?;
        let mut rows =
            query.query([days.first().map_or(i64::MAX, |first| first.start.as_second() / QUARTER)])?;
        while let Some(row) = rows.next()? {
            let usage = usage_at(row, 3)?;
            let second = row.get::<_, i64>(0)? * QUARTER;
            let day = days.partition_point(|day| day.start.as_second() <= second).saturating_sub(1);
            let sums = [
                &mut report.total,
                &mut report.days[day].usage,
                agents.entry(row.get(2)?).or_default(),
                sessions.entry(row.get(1)?).or_default(),
            ];
            sums.into_iter().for_each(|sum| sum.add(usage));
        }
        report.agents = agents.into_iter().map(|(agent, usage)| AgentUsage { agent, usage }).collect();
        for (id, mut usage) in sessions {
            let session = self.session(SessionId(id))?;
            if let Some(session) = &session {
                (usage.context_used, usage.context_size) =
                    (session.usage.context_used, session.usage.context_size);
            }
            report.sessions.push(SessionUsage {
                session: SessionId(id),
                name: session.map(|session| session.name),
                usage,
            });
        }
        report.agents.sort_by_key(|one| Reverse(one.usage.tokens()));
        report.sessions.sort_by_key(|one| Reverse(one.usage.tokens()));
        Ok(report)
    }
}
