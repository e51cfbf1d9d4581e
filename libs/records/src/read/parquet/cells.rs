//! Parquet's values as the text that a tag or a cell of CSV would hold.

use arrow_array::{
    Array, RecordBatch,
    cast::AsArray,
    downcast_integer_array, downcast_temporal_array,
    types::{Decimal128Type, Float16Type, Float32Type, Float64Type},
};
use arrow_schema::DataType;

/// Other columns, such as those of maps and structures, are passed over.
pub(super) fn can_read(kind: &DataType) -> bool {
    match kind {
        DataType::Utf8View | DataType::Binary | DataType::Boolean | DataType::Decimal128(..) => true,
        DataType::List(item) => matches!(item.data_type(), DataType::Utf8View | DataType::Binary),
        _ => kind.is_integer() || kind.is_floating() || kind.is_temporal(),
    }
}

pub(super) fn of_row(batch: &RecordBatch, row: usize) -> Vec<String> {
    batch.columns().iter().map(|column| text(column, row)).collect()
}

pub(super) fn text(column: &dyn Array, row: usize) -> String {
    match column.data_type() {
        _ if column.is_null(row) => String::new(),
        DataType::Utf8View => column.as_string_view().value(row).to_owned(),
        DataType::Binary => String::from_utf8_lossy(column.as_binary::<i32>().value(row)).into_owned(),
        DataType::Boolean => column.as_boolean().value(row).to_string(),
        DataType::Decimal128(..) => column.as_primitive::<Decimal128Type>().value_as_string(row),
        DataType::Float16 => column.as_primitive::<Float16Type>().value(row).to_string(),
        DataType::Float32 => column.as_primitive::<Float32Type>().value(row).to_string(),
        DataType::Float64 => column.as_primitive::<Float64Type>().value(row).to_string(),
        DataType::List(_) => {
            let words = column.as_list::<i32>().value(row);
            (0..words.len()).map(|index| text(&words, index)).collect::<Vec<_>>().join(" ")
        }
        kind if kind.is_integer() => downcast_integer_array!(
            column => column.value(row).to_string(),
            _ => String::new(),
        ),
        kind => downcast_temporal_array!(
            column => match kind {
                // PGN divides a date with dots.
                DataType::Date32 | DataType::Date64 => {
                    column.value_as_date(row).map(|date| date.to_string().replace('-', "."))
                }
                DataType::Timestamp(..) => column.value_as_datetime(row).map(|moment| moment.to_string()),
                _ => column.value_as_time(row).map(|time| time.to_string()),
            },
            _ => None,
        )
        .unwrap_or_default(),
    }
}
