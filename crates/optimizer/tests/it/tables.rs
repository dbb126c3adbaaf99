//! A wholesaler's tables, with the shape and sizes of TPC-H at scale 1, and one of nested events.

use std::sync::Arc;

use collet_analyzer::{BaseTable, Catalog, Relation};
use collet_plan::{ColumnStatistics, Table};
use collet_types::{
    Error, Field, Result, StructField, TableName, TableSchema, TimeZone, Type, Value, cast_value,
};

/// A table's name and rows, then for each column its name, type, distinct values and perhaps range.
const TABLES: &str = "
region 5: r_regionkey INT64 5 0 4, r_name STRING 5, r_comment STRING 5;
nation 25: n_nationkey INT64 25 0 24, n_name STRING 25, n_regionkey INT64 5 0 4, n_comment STRING 25;
supplier 10000: s_suppkey INT64 10040 1 10000, s_name STRING 9950, s_address STRING 10000,
  s_nationkey INT64 25 0 24, s_phone STRING 10000, s_acctbal NUMERIC 9955 -998 9999,
  s_comment STRING 10000;
customer 150000: c_custkey INT64 149000 1 150000, c_name STRING 150000, c_address STRING 150000,
  c_nationkey INT64 25 0 24, c_phone STRING 150000, c_acctbal NUMERIC 140000 -999 9999,
  c_mktsegment STRING 5, c_comment STRING 150000;
part 200000: p_partkey INT64 198000 1 200000, p_name STRING 200000, p_mfgr STRING 5,
  p_brand STRING 25, p_type STRING 150, p_size INT64 50 1 50, p_container STRING 40,
  p_retailprice NUMERIC 20900 901 2098, p_comment STRING 131000;
partsupp 800000: ps_partkey INT64 198000 1 200000, ps_suppkey INT64 10040 1 10000,
  ps_availqty INT64 9999 1 9999, ps_supplycost NUMERIC 99865 1 1000, ps_comment STRING 799000;
orders 1500000: o_orderkey INT64 1490000 1 6000000, o_custkey INT64 100000 1 149999,
  o_orderstatus STRING 3, o_totalprice NUMERIC 1464000 857 555285,
  o_orderdate DATE 2406 1992-01-01 1998-08-02, o_orderpriority STRING 5, o_clerk STRING 1000,
  o_shippriority INT64 1 0 0, o_comment STRING 1482000;
lineitem 6001215: l_orderkey INT64 1490000 1 6000000, l_partkey INT64 198000 1 200000,
  l_suppkey INT64 10040 1 10000, l_linenumber INT64 7 1 7, l_quantity NUMERIC 50 1 50,
  l_extendedprice NUMERIC 933900 901 104949, l_discount NUMERIC 11 0 0.1, l_tax NUMERIC 9 0 0.08,
  l_returnflag STRING 3, l_linestatus STRING 2, l_shipdate DATE 2526 1992-01-02 1998-12-01,
  l_commitdate DATE 2466 1992-01-31 1998-10-31, l_receiptdate DATE 2554 1992-01-04 1998-12-31,
  l_shipinstruct STRING 4, l_shipmode STRING 7, l_comment STRING 4580000";

#[derive(Debug)]
struct Described {
    name: TableName,
    schema: TableSchema,
    rows: u64,
    statistics: Vec<ColumnStatistics>,
}

impl Table for Described {
    fn name(&self) -> &TableName {
        &self.name
    }

    fn schema(&self) -> &TableSchema {
        &self.schema
    }

    fn row_count(&self) -> u64 {
        self.rows
    }

    fn exact_row_count(&self) -> Option<u64> {
        Some(self.rows)
    }

    fn has_current_statistics(&self) -> bool {
        true
    }

    fn statistics(&self, path: &[usize]) -> ColumnStatistics {
        self.statistics.get(path[0]).cloned().unwrap_or_default()
    }
}

pub struct Tables;

impl Catalog for Tables {
    fn relation(&self, name: &TableName) -> Result<Relation> {
        let table = if name.table == "events" { Some(events(name)) } else { described(name) };
        table
            .map(|table| Relation::Table(BaseTable::plain(Arc::new(table))))
            .ok_or(Error::not_found(&name.table))
    }
}

fn described(name: &TableName) -> Option<Described> {
    let prefix = format!("{} ", name.table);
    let text = TABLES.split(';').find_map(|text| text.trim().strip_prefix(&prefix))?;
    let (rows, columns) = text.split_once(':')?;
    let (fields, statistics) = columns.split(',').map(column).unzip();
    Some(Described {
        name: name.clone(),
        schema: TableSchema { fields },
        rows: rows.parse().ok()?,
        statistics,
    })
}

fn column(text: &str) -> (Field, ColumnStatistics) {
    let words: Vec<_> = text.split_whitespace().collect();
    let ty = Type::from_name(words[1]).unwrap();
    let value = |text: &str| {
        cast_value(&Value::String(text.into()), &Type::STRING, &ty, &TimeZone::UTC).unwrap()
    };
    let statistics = ColumnStatistics {
        range: words.get(3).map(|low| (value(low), value(words[4]))),
        null_count: Some(0),
        distinct_count: words[2].parse().ok(),
    };
    (Field::new(words[0], &ty), statistics)
}

/// Has no statistics, so any column may hold NULLs.
fn events(name: &TableName) -> Described {
    let text = |name| StructField::new(name, Type::STRING);
    let place = StructField::new("place", Type::structure([text("city"), text("country")]));
    let fields = vec![
        Field::new("custkey", &Type::Int64),
        Field::new("code", &Type::STRING),
        Field::new("score", &Type::Float64),
        Field::new("parts", &Type::array(Type::Int64)),
        Field::new("client", &Type::structure([text("agent"), place])),
    ];
    Described {
        name: name.clone(),
        schema: TableSchema { fields },
        rows: 1_000_000,
        statistics: vec![],
    }
}
