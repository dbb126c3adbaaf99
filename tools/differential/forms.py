"""The forms of expression that are generated, one a line: `result type: SQL with holes`.

A hole is `{TYPE}` for an expression, `{=TYPE}` for a type's name, or a name from `holes.py`.
`A¦B` is either word. A type variable stands for one type throughout a form. A form of type `?` is
never an argument, because its type varies or its last digit may.
"""

from literals import ELEMENT_TYPES, TYPES

VARIABLES = {
    "T": TYPES,
    "U": TYPES,
    "E": ELEMENT_TYPES,
    "N": ["INT64", "FLOAT64", "NUMERIC", "BIGNUMERIC"],
    "M": ["INT64", "FLOAT64", "NUMERIC", "BIGNUMERIC"],
    "R": ["FLOAT64", "NUMERIC", "BIGNUMERIC"],
    "X": ["INT64", "NUMERIC", "BIGNUMERIC"],
    "D": ["NUMERIC", "BIGNUMERIC"],
    "S": ["STRING", "STRING", "BYTES"],
    "B": ["INT64", "BYTES"],
    "W": ["DATE", "DATETIME", "TIMESTAMP"],
    "C": ["DATE", "TIME", "DATETIME", "TIMESTAMP"],
}

OPERATORS = """
N: ({N} +¦-¦* {N})
R: ({R} / {R})
?: ({N} +¦-¦*¦/ {M})
N: (-¦+ {N})
B: ({B} &¦|¦^ {B})
B: ({B} <<¦>> {INT64})
B: (~ {B})
S: ({S} || {S})
ARRAY<E>: ({ARRAY<E>} || {ARRAY<E>})
BOOL: ({BOOL} AND¦OR {BOOL})
BOOL: (NOT {BOOL})
BOOL: ({BOOL} IS {not} TRUE¦FALSE¦UNKNOWN)
BOOL: ({T} IS {not} NULL)
BOOL: ({T} {compare} {T})
BOOL: ({N} {compare} {M})
BOOL: ({C} {compare} {moment})
BOOL: ({T} {not} BETWEEN {T} AND {T})
BOOL: ({N} {not} BETWEEN {M} AND {N})
BOOL: ({T} {not} IN ({T}, {T}))
BOOL: ({N} {not} IN ({M}, {N}, {small}))
BOOL: ({E} {not} IN UNNEST({ARRAY<E>}))
BOOL: ({N} {not} IN UNNEST({ARRAY<M>}))
?: ({N} IN UNNEST([{M}, NULL]))
BOOL: (({small}, {N}) {compare} ({small}, {M}))
BOOL: (({small}, {T}) {not} IN (({small}, {T}), ({small}, NULL)))
BOOL: ({STRING} {not} LIKE {like})
BOOL: ({BYTES} {not} LIKE {bytes_like})
BOOL: ({STRING} {not} LIKE {quantifier} ({like}, {like}))
BOOL: ({S} {not} LIKE {quantifier} UNNEST({ARRAY<S>}))
E: ({ARRAY<E>})[{subscript}({small})]
E: ({ARRAY<E>})[{INT64}]
ARRAY<E>: [{E}, {E}]
?: [{N}, {M}, NULL]
?: ARRAY<{=E}>[{T}]
?: STRUCT({T} AS z, {U})
?: STRUCT<x {=T}>({U})
T: STRUCT({T} AS x, {U} AS y).x
T: ({U}, {T})[OFFSET(1)]
T: WITH(v AS {T}, w AS {BOOL}, IF(w, v, NULL))
"""

CONDITIONALS = """
T: IF({BOOL}, {T}, {T})
T: IFNULL¦NULLIF¦COALESCE({T}, {T})
?: IFNULL¦NULLIF¦COALESCE¦GREATEST¦LEAST({N}, {M})
?: IFNULL¦NULLIF¦COALESCE¦GREATEST¦LEAST({T}, {U})
?: IFNULL([{N}], [{M}])
?: COALESCE({C}, {moment}, {W})
T: GREATEST¦LEAST({T}, {T}, {T})
T: CASE WHEN {BOOL} THEN {T} WHEN {BOOL} THEN {T} END
T: CASE {U} WHEN {U} THEN {T} ELSE {T} END
?: CASE {N} WHEN {M} THEN {M} WHEN {small} THEN {N} END
T: IF({BOOL}, {T}, ERROR({STRING}))
T: IFERROR({T}, {T})
T: NULLIFERROR({T})
BOOL: ISERROR({T})
STRING: TYPEOF({T})
"""

CASTS = """
T: CAST¦SAFE_CAST({U} AS {=T})
N: CAST¦SAFE_CAST({M} AS {=N})
C: CAST¦SAFE_CAST({W} AS {=C})
STRING: CAST¦SAFE_CAST({E} AS STRING)
STRING: CAST({N} AS STRING)
N: CAST¦SAFE_CAST({number} AS {=N})
BOOL: CAST¦SAFE_CAST({number} AS BOOL)
C: CAST¦SAFE_CAST({moment} AS {=C})
INTERVAL: CAST¦SAFE_CAST({interval} AS INTERVAL)
RANGE<W>: CAST¦SAFE_CAST({range} AS RANGE<{=W}>)
STRING: CAST¦SAFE_CAST({N} AS STRING FORMAT {number_model})
STRING: CAST¦SAFE_CAST({C} AS STRING FORMAT {model})
STRING: CAST({TIMESTAMP} AS STRING FORMAT {model} AT TIME ZONE {zone})
C: CAST¦SAFE_CAST({model_text} AS {=C} FORMAT {model})
TIMESTAMP: CAST({model_text} AS TIMESTAMP FORMAT {model} AT TIME ZONE {zone})
STRING: CAST¦SAFE_CAST({BYTES} AS STRING FORMAT {encoding})
BYTES: CAST¦SAFE_CAST({encoded} AS BYTES FORMAT {encoding})
?: {=C} {moment_literal}
?: {=D} {number_literal}
?: JSON {json_literal}
?: RANGE<{=W}> {range_literal}
?: INTERVAL {interval_literal} {units}
"""

MATH = """
N: ABS¦SIGN¦SAFE_NEGATE({N})
N: SAFE_ADD¦SAFE_SUBTRACT¦SAFE_MULTIPLY({N}, {N})
?: SAFE_ADD¦SAFE_DIVIDE¦IEEE_DIVIDE¦DIV¦MOD({N}, {M})
X: DIV¦MOD({X}, {X})
R: ROUND¦TRUNC¦CEIL¦CEILING¦FLOOR({R})
R: ROUND¦TRUNC({R}, {digits})
?: ROUND¦TRUNC({N}, {INT64})
D: ROUND({D}, {digits}, {rounding})
BOOL: IS_INF¦IS_NAN({N})
?: SQRT¦CBRT¦EXP¦LN¦LOG¦LOG10({N})
?: POW¦POWER¦LOG¦ATAN2({N}, {M})
?: POW¦LOG({D}, {D})
?: SIN¦COS¦TAN¦CSC¦SEC¦COT¦ASIN¦ACOS¦ATAN({N})
?: SINH¦COSH¦TANH¦CSCH¦SECH¦COTH¦ASINH¦ACOSH¦ATANH({N})
?: COSINE_DISTANCE¦EUCLIDEAN_DISTANCE({vector}, {vector})
?: COSINE_DISTANCE¦EUCLIDEAN_DISTANCE({sparse}, {sparse})
?: PARSE_NUMERIC¦PARSE_BIGNUMERIC({number})
INT64: RANGE_BUCKET({E}, {ARRAY<E>})
INT64: BIT_COUNT({B})
"""

STRINGS = """
INT64: LENGTH¦BYTE_LENGTH¦OCTET_LENGTH¦CHAR_LENGTH¦CHARACTER_LENGTH¦ASCII¦UNICODE({S})
S: LOWER¦UPPER¦REVERSE¦TRIM¦LTRIM¦RTRIM({S})
S: TRIM¦LTRIM¦RTRIM¦CONCAT({S}, {S})
STRING: CONCAT({STRING}, {T})
STRING: INITCAP¦SOUNDEX¦NORMALIZE¦NORMALIZE_AND_CASEFOLD({STRING})
STRING: INITCAP({STRING}, {STRING})
STRING: NORMALIZE¦NORMALIZE_AND_CASEFOLD({STRING}, {normal_form})
S: LEFT¦RIGHT¦SUBSTR({S}, {INT64})
S: SUBSTR¦SUBSTRING({S}, {INT64}, {INT64})
S: REPEAT¦LPAD¦RPAD({S}, {small})
S: LPAD¦RPAD({S}, {small}, {S})
S: REPLACE¦TRANSLATE({S}, {S}, {S})
BOOL: STARTS_WITH¦ENDS_WITH({S}, {S})
INT64: STRPOS¦INSTR¦EDIT_DISTANCE({S}, {S})
INT64: INSTR({S}, {S}, {INT64}, {count})
INT64: EDIT_DISTANCE({S}, {S}, max_distance => {small})
ARRAY<S>: SPLIT({S})
ARRAY<S>: SPLIT({S}, {S})
STRING: CHR({code_point})
ARRAY<INT64>: TO_CODE_POINTS({S})
?: CODE_POINTS_TO_STRING¦CODE_POINTS_TO_BYTES({code_points})
STRING: TO_HEX¦TO_BASE32¦TO_BASE64¦SAFE_CONVERT_BYTES_TO_STRING({BYTES})
BYTES: FROM_HEX¦FROM_BASE32¦FROM_BASE64({encoded})
BYTES: MD5¦SHA1¦SHA256¦SHA512({S})
INT64: FARM_FINGERPRINT({S})
STRING: FORMAT({printf_integer}, {INT64})
STRING: FORMAT({printf_real}, {R})
STRING: FORMAT({printf_any}, {T})
STRING: FORMAT('%t %T', {T}, {U})
STRING: FORMAT('%*.*f¦s¦d¦T', {small}, {small}, {E})
BOOL: REGEXP_CONTAINS({STRING}, {regexp})
?: REGEXP_EXTRACT¦REGEXP_EXTRACT_ALL¦REGEXP_INSTR({STRING}, {regexp})
?: REGEXP_CONTAINS¦REGEXP_EXTRACT¦REGEXP_EXTRACT_ALL¦REGEXP_INSTR({BYTES}, {bytes_regexp})
STRING: REGEXP_EXTRACT¦REGEXP_SUBSTR({STRING}, {regexp}, {count}, {count})
INT64: REGEXP_INSTR({STRING}, {regexp}, {count}, {count}, 0¦1¦1¦2)
STRING: REGEXP_REPLACE({STRING}, {regexp}, {rewrite})
BYTES: REGEXP_REPLACE({BYTES}, {bytes_regexp}, {bytes_rewrite})
BYTES: NET.IP_FROM_STRING¦NET.SAFE_IP_FROM_STRING({address})
STRING: NET.IP_TO_STRING({ip})
BYTES: NET.IP_NET_MASK(4¦16¦5, {INT64})
BYTES: NET.IP_TRUNC({ip}, {INT64})
BYTES: NET.IPV4_FROM_INT64({INT64})
INT64: NET.IPV4_TO_INT64({ip})
"""

ARRAYS = """
INT64: ARRAY_LENGTH({ARRAY<E>})
E: ARRAY_FIRST¦ARRAY_LAST({ARRAY<E>})
ARRAY<E>: ARRAY_REVERSE({ARRAY<E>})
ARRAY<E>: ARRAY_CONCAT({ARRAY<E>}, {ARRAY<E>})
?: ARRAY_CONCAT({ARRAY<N>}, [{M}])
ARRAY<E>: ARRAY_SLICE({ARRAY<E>}, {INT64}, {INT64})
S: ARRAY_TO_STRING({ARRAY<S>}, {S})
S: ARRAY_TO_STRING({ARRAY<S>}, {S}, {S})
ARRAY<INT64>: GENERATE_ARRAY({small}, {small})
ARRAY<N>: GENERATE_ARRAY(CAST({small} AS {=N}), {small}, CAST({step} AS {=N}))
ARRAY<DATE>: GENERATE_DATE_ARRAY({near_date}, {near_date})
ARRAY<DATE>: GENERATE_DATE_ARRAY({near_date}, {near_date}, INTERVAL {INT64} {long_unit})
?: GENERATE_TIMESTAMP_ARRAY({near_timestamp}, {near_timestamp}, INTERVAL {INT64} {long_unit})
"""

TIMES = """
DATE: DATE({year}, {field}, {field})
TIME: TIME({field}, {field}, {field})
DATETIME: DATETIME({year}, {field}, {field}, {field}, {field}, {field})
DATETIME: DATETIME({DATE}, {TIME})
?: DATE¦TIME¦DATETIME¦TIMESTAMP¦STRING({C})
?: DATE¦TIME¦DATETIME¦TIMESTAMP({moment})
?: DATE¦TIME¦DATETIME¦STRING({TIMESTAMP}, {zone})
TIMESTAMP: TIMESTAMP({W}, {zone})
TIMESTAMP: TIMESTAMP({moment}, {zone})
INT64: EXTRACT({part} FROM {C})
INT64: EXTRACT({part} FROM {INTERVAL})
INT64: EXTRACT({part} FROM {TIMESTAMP} AT TIME ZONE {zone})
?: EXTRACT(DATE¦TIME¦DATETIME FROM {C})
?: EXTRACT(DATE¦TIME¦DATETIME FROM {TIMESTAMP} AT TIME ZONE {zone})
C: {=C}_ADD¦_SUB({C}, INTERVAL {INT64} {unit})
?: {=W}_ADD¦_SUB({C}, INTERVAL {small} {part})
INT64: {=C}_DIFF({C}, {C}, {part})
INT64: {=W}_DIFF({C}, {W}, {part})
C: {=C}_TRUNC({C}, {part})
?: {=W}_TRUNC({C}, {part})
TIMESTAMP: TIMESTAMP_TRUNC({TIMESTAMP}, {part}, {zone})
W: {=W}_BUCKET({W}, {width})
W: {=W}_BUCKET({W}, {width}, {W})
?: {=W}_BUCKET({C}, {INTERVAL})
DATE: LAST_DAY({W})
DATE: LAST_DAY({W}, {part})
INT64: UNIX_DATE({DATE})
INT64: UNIX_SECONDS¦UNIX_MILLIS¦UNIX_MICROS({TIMESTAMP})
DATE: DATE_FROM_UNIX_DATE({INT64})
TIMESTAMP: TIMESTAMP_SECONDS¦TIMESTAMP_MILLIS¦TIMESTAMP_MICROS({INT64})
?: TIMESTAMP_SECONDS¦DATE_FROM_UNIX_DATE({epoch})
STRING: FORMAT_{=C}({strftime}, {C})
STRING: FORMAT_{=W}({strftime}, {C})
STRING: FORMAT_TIMESTAMP({strftime}, {TIMESTAMP}, {zone})
C: PARSE_{=C}({strftime}, {strftime_text})
W: PARSE_{=W}({strftime}, {strftime_text})
TIMESTAMP: PARSE_TIMESTAMP({strftime}, {strftime_text}, {zone})
DATE: ({DATE} +¦- {INT64})
?: ({C} +¦- {INTERVAL})
?: ({INTERVAL} + {C})
INTERVAL: ({C} - {C})
INTERVAL: ({INTERVAL} +¦- {INTERVAL})
INTERVAL: ({INTERVAL} *¦/ {INT64})
INTERVAL: (- {INTERVAL})
INTERVAL: (INTERVAL {INT64} {unit})
INTERVAL: JUSTIFY_DAYS¦JUSTIFY_HOURS¦JUSTIFY_INTERVAL({INTERVAL})
INTERVAL: MAKE_INTERVAL({INT64}, {small}, {INT64}, minute => {INT64})
RANGE<W>: RANGE({W}, {W})
W: RANGE_START¦RANGE_END({RANGE<W>})
BOOL: RANGE_CONTAINS¦RANGE_OVERLAPS({RANGE<W>}, {RANGE<W>})
BOOL: RANGE_CONTAINS({RANGE<W>}, {W})
RANGE<W>: RANGE_INTERSECT({RANGE<W>}, {RANGE<W>})
?: GENERATE_RANGE_ARRAY(RANGE({near_date}, {near_date}), INTERVAL {small} {long_unit}, {BOOL})
?: GENERATE_RANGE_ARRAY(RANGE({near_timestamp}, {near_timestamp}), INTERVAL {small} {long_unit})
"""

JSON = """
JSON: PARSE_JSON({document})
JSON: PARSE_JSON({document}, wide_number_mode => {wide})
JSON: TO_JSON({T})
JSON: TO_JSON({N}, stringify_wide_numbers => {flag})
STRING: TO_JSON_STRING({T})
STRING: TO_JSON_STRING({T}, {BOOL})
JSON: JSON_QUERY¦JSON_EXTRACT({JSON}, {path_literal})
STRING: JSON_VALUE¦JSON_EXTRACT_SCALAR({JSON}, {path_literal})
?: JSON_VALUE({JSON}, {path})
STRING: JSON_QUERY¦JSON_EXTRACT¦JSON_VALUE¦JSON_EXTRACT_SCALAR({document}, {path_literal})
ARRAY<JSON>: JSON_QUERY_ARRAY¦JSON_EXTRACT_ARRAY({JSON}, {path_literal})
ARRAY<STRING>: JSON_VALUE_ARRAY¦JSON_EXTRACT_STRING_ARRAY({JSON}, {path_literal})
ARRAY<STRING>: JSON_QUERY_ARRAY¦JSON_EXTRACT_ARRAY¦JSON_VALUE_ARRAY({document}, {path_literal})
?: JSON_VALUE¦JSON_QUERY_ARRAY¦JSON_VALUE_ARRAY({document})
JSON: ({JSON})[{small}]
JSON: ({JSON})[{key}]
JSON: ({JSON}).a¦b
STRING: JSON_TYPE({JSON})
?: BOOL¦INT64¦FLOAT64¦STRING({JSON})
?: LAX_BOOL¦LAX_INT64¦LAX_FLOAT64¦LAX_STRING({JSON})
?: LAX_BOOL¦LAX_INT64¦LAX_FLOAT64(TO_JSON({number}))
FLOAT64: FLOAT64({JSON}, wide_number_mode => {wide})
JSON: JSON_ARRAY({T}, {U})
JSON: JSON_OBJECT({key}, {T}, {STRING}, {U})
JSON: JSON_OBJECT({ARRAY<STRING>}, {ARRAY<E>})
JSON: JSON_REMOVE({JSON}, {path_literal}, {path_literal})
JSON: JSON_SET¦JSON_ARRAY_APPEND¦JSON_ARRAY_INSERT({JSON}, {path_literal}, {T})
JSON: JSON_SET({JSON}, {path_literal}, {small}, {path_literal}, {JSON}, create_if_missing => {flag})
JSON: JSON_ARRAY_APPEND({JSON}, {path_literal}, {ARRAY<E>}, append_each_element => {flag})
JSON: JSON_ARRAY_INSERT({JSON}, {path_literal}, {ARRAY<E>}, insert_each_element => {flag})
JSON: JSON_STRIP_NULLS({JSON})
JSON: JSON_STRIP_NULLS({JSON}, {path_literal}, include_arrays => {flag}, remove_empty => {flag})
ARRAY<STRING>: JSON_KEYS({JSON})
ARRAY<STRING>: JSON_KEYS({JSON}, {count}, mode => {keys_mode})
ARRAY<JSON>: JSON_FLATTEN({JSON})
"""

FORMS = OPERATORS + CONDITIONALS + CASTS + MATH + STRINGS + ARRAYS + TIMES + JSON
