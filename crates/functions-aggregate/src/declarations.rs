//! The signature of each function, and the clauses that it takes.

use collet_functions::aggregate::{AggregateBody, Create, Over};
use collet_functions::window::{Clause, Evaluate, WindowBody};
use collet_functions::{Body, Function, register};

use crate::arguments::{check_groupable, check_not_array, check_orderable};
use crate::count::{Count, CountIf};
use crate::fold::Fold;
use crate::reduce::{Logical, Reduce};
use crate::statistics::Of::{Population, Sample};
use crate::statistics::Statistic::{Correlation, Covariance, StandardDeviation};
use crate::{
    approx_quantiles, choose, concatenate, hll, kll, matching, navigation, nearest, numbering,
    quantile, sessions, sum, top,
};

/// `[signatures] => body, option(value), ...;` where an option is a method of `Function`.
macro_rules! declare {
    ($([$($signature:literal),+ $(,)?] => $body:expr $(, $option:ident($value:expr))*;)+) => {$(
        const _: () = {
            const fn overload(signature: &'static str) -> Function {
                Function::new(signature, $body)$(.$option($value))*
            }
            $(register! { overload($signature) })+
        };
    )+};
}

const fn plain(create: Create) -> Body {
    Body::Aggregate(AggregateBody::new(create))
}

const fn of_pairs(create: Create) -> Body {
    Body::Aggregate(AggregateBody { allows_distinct: false, ..AggregateBody::new(create) })
}

const fn ordered(create: Create) -> AggregateBody {
    AggregateBody { ordered: true, ..AggregateBody::new(create) }
}

const fn without_over(create: Create) -> AggregateBody {
    AggregateBody { over: Over::Forbidden, ..AggregateBody::new(create) }
}

const fn of_pairs_without_over(create: Create) -> Body {
    Body::Aggregate(AggregateBody { allows_distinct: false, ..without_over(create) })
}

const fn percentile(create: Create) -> Body {
    let body = AggregateBody::new(create);
    Body::Aggregate(AggregateBody {
        allows_distinct: false,
        allows_null_handling: true,
        over: Over::WholePartition,
        ..body
    })
}

const fn unframed(evaluate: Evaluate, order: Clause) -> Body {
    let frame = Clause::Forbidden;
    Body::Window(WindowBody { evaluate, order, frame, allows_null_handling: false })
}

const fn framed(evaluate: Evaluate) -> Body {
    let (order, frame) = (Clause::Required, Clause::Allowed);
    Body::Window(WindowBody { evaluate, order, frame, allows_null_handling: true })
}

declare! {
    ["$COUNT_STAR() -> INT64"]
        => Body::Aggregate(AggregateBody {
            allows_distinct: false,
            ..AggregateBody::new(|_| Count.accumulator())
        }),
        can_fail(false);
    ["COUNT(ANY) -> INT64"] => plain(|_| Count.accumulator()), can_fail(false);
    ["COUNTIF(BOOL) -> INT64"] => plain(|_| CountIf.accumulator()), can_fail(false);

    [
        "SUM(INT64) -> INT64",
        "SUM(FLOAT64) -> FLOAT64",
        "SUM(NUMERIC) -> NUMERIC",
        "SUM(BIGNUMERIC) -> BIGNUMERIC",
        "SUM(INTERVAL) -> INTERVAL",
    ] => plain(sum::sum_or_average::<false>);
    [
        "AVG(INT64) -> FLOAT64",
        "AVG(FLOAT64) -> FLOAT64",
        "AVG(NUMERIC) -> NUMERIC",
        "AVG(BIGNUMERIC) -> BIGNUMERIC",
    ] => plain(sum::sum_or_average::<true>), can_fail(false);
    ["AVG(INTERVAL) -> INTERVAL"] => plain(sum::sum_or_average::<true>);

    ["ANY_VALUE(T) -> T"] => plain(choose::any_value), can_fail(false);
    ["MIN(T) -> T"]
        => plain(choose::min_or_max::<false>), can_fail(false), check(check_orderable::<0>);
    ["MAX(T) -> T"]
        => plain(choose::min_or_max::<true>), can_fail(false), check(check_orderable::<0>);
    ["MIN_BY(T, U) -> T"]
        => of_pairs_without_over(choose::min_or_max_by::<false>),
        can_fail(false), check(check_orderable::<1>);
    ["MAX_BY(T, U) -> T"]
        => of_pairs_without_over(choose::min_or_max_by::<true>),
        can_fail(false), check(check_orderable::<1>);

    ["BIT_AND(INT64) -> INT64"]
        => plain(|_| Reduce::<i64, _>::new(|a, b| a & b).accumulator()), can_fail(false);
    ["BIT_OR(INT64) -> INT64"]
        => plain(|_| Reduce::<i64, _>::new(|a, b| a | b).accumulator()), can_fail(false);
    ["BIT_XOR(INT64) -> INT64"]
        => plain(|_| Reduce::<i64, _>::new(|a, b| a ^ b).accumulator()), can_fail(false);
    ["LOGICAL_AND(BOOL) -> BOOL"] => plain(|_| Logical(|a, b| a & b).accumulator()), can_fail(false);
    ["LOGICAL_OR(BOOL) -> BOOL"] => plain(|_| Logical(|a, b| a | b).accumulator()), can_fail(false);

    ["ARRAY_AGG(T) -> ARRAY<T>"]
        => Body::Aggregate(AggregateBody {
            allows_null_handling: true,
            keeps_nulls: true,
            ..ordered(concatenate::array_agg)
        }),
        can_fail(false), check(check_not_array);
    ["ARRAY_CONCAT_AGG(ARRAY<T>) -> ARRAY<T>"]
        => Body::Aggregate(ordered(concatenate::array_concat_agg)), can_fail(false);
    [
        "STRING_AGG(STRING) -> STRING COLLATED",
        "STRING_AGG(STRING, CONST STRING) -> STRING COLLATED",
        "STRING_AGG(BYTES) -> BYTES",
        "STRING_AGG(BYTES, CONST BYTES) -> BYTES",
    ] => Body::Aggregate(ordered(concatenate::string_agg));

    ["VAR_POP(FLOAT64) -> FLOAT64", "VAR_POP(NUMERIC) -> FLOAT64", "VAR_POP(BIGNUMERIC) -> FLOAT64"]
        => plain(|binding| Covariance(Population).create(binding)), can_fail(false);
    [
        "VAR_SAMP(FLOAT64) -> FLOAT64",
        "VAR_SAMP(NUMERIC) -> FLOAT64",
        "VAR_SAMP(BIGNUMERIC) -> FLOAT64",
        "VARIANCE(FLOAT64) -> FLOAT64",
        "VARIANCE(NUMERIC) -> FLOAT64",
        "VARIANCE(BIGNUMERIC) -> FLOAT64",
    ] => plain(|binding| Covariance(Sample).create(binding)), can_fail(false);
    [
        "STDDEV_POP(FLOAT64) -> FLOAT64",
        "STDDEV_POP(NUMERIC) -> FLOAT64",
        "STDDEV_POP(BIGNUMERIC) -> FLOAT64",
    ] => plain(|binding| StandardDeviation(Population).create(binding)), can_fail(false);
    [
        "STDDEV_SAMP(FLOAT64) -> FLOAT64",
        "STDDEV_SAMP(NUMERIC) -> FLOAT64",
        "STDDEV_SAMP(BIGNUMERIC) -> FLOAT64",
        "STDDEV(FLOAT64) -> FLOAT64",
        "STDDEV(NUMERIC) -> FLOAT64",
        "STDDEV(BIGNUMERIC) -> FLOAT64",
    ] => plain(|binding| StandardDeviation(Sample).create(binding)), can_fail(false);
    [
        "COVAR_POP(FLOAT64, FLOAT64) -> FLOAT64",
        "COVAR_POP(NUMERIC, NUMERIC) -> FLOAT64",
        "COVAR_POP(BIGNUMERIC, BIGNUMERIC) -> FLOAT64",
    ] => of_pairs(|binding| Covariance(Population).create(binding)), can_fail(false);
    [
        "COVAR_SAMP(FLOAT64, FLOAT64) -> FLOAT64",
        "COVAR_SAMP(NUMERIC, NUMERIC) -> FLOAT64",
        "COVAR_SAMP(BIGNUMERIC, BIGNUMERIC) -> FLOAT64",
    ] => of_pairs(|binding| Covariance(Sample).create(binding)), can_fail(false);
    [
        "CORR(FLOAT64, FLOAT64) -> FLOAT64",
        "CORR(NUMERIC, NUMERIC) -> FLOAT64",
        "CORR(BIGNUMERIC, BIGNUMERIC) -> FLOAT64",
    ] => of_pairs(|binding| Correlation.create(binding)), can_fail(false);

    ["APPROX_COUNT_DISTINCT(ANY) -> INT64"]
        => Body::Aggregate(without_over(hll::approx_count_distinct)),
        can_fail(false), check(check_groupable);
    ["APPROX_QUANTILES(T UNCOLLATED, CONST INT64) -> ARRAY<T>"]
        => Body::Aggregate(AggregateBody {
            allows_null_handling: true,
            ..without_over(approx_quantiles::approx_quantiles)
        }),
        check(check_orderable::<0>);
    ["APPROX_TOP_COUNT(T UNCOLLATED, CONST INT64) -> ARRAY<STRUCT<value T, count INT64>>"]
        => Body::Aggregate(without_over(top::approx_top_count)), check(check_groupable);
    [
        "APPROX_TOP_SUM(T UNCOLLATED, INT64, CONST INT64) -> ARRAY<STRUCT<value T, sum INT64>>",
        "APPROX_TOP_SUM(T UNCOLLATED, FLOAT64, CONST INT64) -> ARRAY<STRUCT<value T, sum FLOAT64>>",
        "APPROX_TOP_SUM(T UNCOLLATED, NUMERIC, CONST INT64) -> ARRAY<STRUCT<value T, sum NUMERIC>>",
        "APPROX_TOP_SUM(T UNCOLLATED, BIGNUMERIC, CONST INT64) -> ARRAY<STRUCT<value T, sum BIGNUMERIC>>",
    ] => of_pairs_without_over(top::approx_top_sum), check(check_groupable);
    [
        "HLL_COUNT.INIT(INT64, CONST INT64 = 15) -> BYTES",
        "HLL_COUNT.INIT(NUMERIC, CONST INT64 = 15) -> BYTES",
        "HLL_COUNT.INIT(BIGNUMERIC, CONST INT64 = 15) -> BYTES",
        "HLL_COUNT.INIT(STRING, CONST INT64 = 15) -> BYTES",
        "HLL_COUNT.INIT(BYTES, CONST INT64 = 15) -> BYTES",
    ] => Body::Aggregate(without_over(hll::init));
    ["HLL_COUNT.MERGE(BYTES) -> INT64", "HLL_COUNT.MERGE_PARTIAL(BYTES) -> BYTES"]
        => Body::Aggregate(without_over(hll::merge));
    [
        "KLL_QUANTILES.INIT_INT64(INT64, CONST INT64 = 1000, *, weight => INT64 = 1) -> BYTES",
        "KLL_QUANTILES.INIT_FLOAT64(FLOAT64, CONST INT64 = 1000, *, weight => INT64 = 1) -> BYTES",
    ] => Body::Aggregate(without_over(kll::init));
    ["KLL_QUANTILES.MERGE_PARTIAL(BYTES) -> BYTES"]
        => Body::Aggregate(without_over(kll::merge_partial));
    [
        "KLL_QUANTILES.MERGE_INT64(BYTES, CONST INT64) -> ARRAY<INT64>",
        "KLL_QUANTILES.MERGE_FLOAT64(BYTES, CONST INT64) -> ARRAY<FLOAT64>",
        "KLL_QUANTILES.MERGE_POINT_INT64(BYTES, CONST FLOAT64) -> INT64",
        "KLL_QUANTILES.MERGE_POINT_FLOAT64(BYTES, CONST FLOAT64) -> FLOAT64",
    ] => Body::Aggregate(without_over(kll::merge));

    [
        "PERCENTILE_CONT(FLOAT64, CONST FLOAT64) -> FLOAT64",
        "PERCENTILE_CONT(EXACT NUMERIC, CONST EXACT NUMERIC) -> NUMERIC",
        "PERCENTILE_CONT(EXACT BIGNUMERIC, CONST EXACT BIGNUMERIC) -> BIGNUMERIC",
    ] => percentile(quantile::percentile_cont);
    [
        "PERCENTILE_DISC(T, CONST FLOAT64) -> T",
        "PERCENTILE_DISC(T, CONST EXACT NUMERIC) -> T",
        "PERCENTILE_DISC(T, CONST EXACT BIGNUMERIC) -> T",
    ] => percentile(quantile::percentile_disc), check(check_orderable::<0>);

    ["ROW_NUMBER() -> INT64"] => unframed(numbering::row_number, Clause::Allowed), can_fail(false);
    ["RANK() -> INT64"] => unframed(numbering::rank, Clause::Required), can_fail(false);
    ["DENSE_RANK() -> INT64"] => unframed(numbering::dense_rank, Clause::Required), can_fail(false);
    ["PERCENT_RANK() -> FLOAT64"]
        => unframed(numbering::percent_rank, Clause::Required), can_fail(false);
    ["CUME_DIST() -> FLOAT64"] => unframed(numbering::cume_dist, Clause::Required), can_fail(false);
    ["TF_IDF(ARRAY<STRING>, CONST INT64 = 32000, CONST INT64 = 5) -> ARRAY<STRUCT<term STRING, tf_idf FLOAT64>>"]
        => unframed(crate::tf_idf::tf_idf, Clause::Forbidden);
    ["NTILE(INT64) -> INT64"] => unframed(numbering::ntile, Clause::Required);

    ["LAG(T, CONST INT64 = 1, [T]) -> T"] => unframed(navigation::lag, Clause::Required);
    ["LEAD(T, CONST INT64 = 1, [T]) -> T"] => unframed(navigation::lead, Clause::Required);
    ["FIRST_VALUE(T) -> T"] => framed(navigation::first_value), can_fail(false);
    ["LAST_VALUE(T) -> T"] => framed(navigation::last_value), can_fail(false);
    ["NTH_VALUE(T, INT64) -> T"] => framed(navigation::nth_value);

    ["$MATCHES(STRING, BOOL, BOOL, BOOL...) -> ARRAY<STRUCT<number INT64, position INT64, symbol INT64>>"]
        => unframed(matching::matches, Clause::Required);
    ["$SESSION_RANGE(RANGE<T>, BOOL) -> RANGE<T>"]
        => unframed(sessions::session_range, Clause::Required), can_fail(false);
    ["$NEAREST(INT64, ARRAY<FLOAT64>, STRING, INT64) -> ARRAY<STRUCT<query INT64, distance FLOAT64>>"]
        => unframed(nearest::nearest, Clause::Forbidden);
}
