// The kernels that work on each row by itself.

// A thread for each eight columns of a row.
KERNEL embed(const Input* input, float* stream, const Element* table, const Element* learned_positions) {
  const u32 row = thread_index() / (WIDTH / 8);
  const u32 column = thread_index() % (WIDTH / 8) * 8;
  if (row >= row_count(input, false)) return;
  const Token token = input->tokens[row / ROWS_PER_TOKEN];
  const u32 square = row % ROWS_PER_TOKEN;
  const u32 terms = (token.end_row - token.first_row) / ROWS_PER_TOKEN;
  const u16* table_rows = input->token_rows + token.first_row + square * terms;

  Chunk<float, 8> sums = {};
  if (learned_positions) sums = load_biased<8>(learned_positions + (SQUARES ? square : token.position) * WIDTH, nullptr, column);
#pragma unroll 4
  for (u32 term = 0; term < terms; term++) {
    const Chunk<Element, 8> values = load<8>(table + (u32)table_rows[term] * WIDTH + column);
    for (int i = 0; i < 8; i++) sums.at[i] += widen(values.at[i]);
  }
  store(stream + (u64)row * WIDTH + column, sums);
}

// A warp for each row. It adds the biases of the last product to the stream, and sets the operand to the stream,
// normalised if there are gains.
KERNEL normalise(const Input* input, u64 only_answers, float* stream, Element* operand, const float* biases,
                 const float* gains, const float* shifts) {
  if (warp_index() >= row_count(input, only_answers)) return;
  float* row = stream + (u64)warp_index() * WIDTH;
  const u32 first = lane_index() * 4;
  const auto biased = [&](u32 column) {
    Chunk<float, 4> values = load<4>(row + column);
    add_biases(values, biases, column);
    return values;
  };

  float mean = 0.f;
  if (LAYER_NORM) {
    for (u32 column = first; column < WIDTH; column += 128) {
      const Chunk<float, 4> values = biased(column);
      for (int i = 0; i < 4; i++) mean += values.at[i];
    }
    mean = sum_over<32>(mean) / UNPADDED_WIDTH;
  }
  float squares = 0.f;
#pragma unroll 4
  for (u32 column = first; column < WIDTH; column += 128) {
    const Chunk<float, 4> values = biased(column);
    for (int i = 0; i < 4; i++)
      if (UNPADDED_WIDTH == WIDTH || column + i < UNPADDED_WIDTH) squares += (values.at[i] - mean) * (values.at[i] - mean);
  }
  const float scale = rsqrtf(sum_over<32>(squares) / UNPADDED_WIDTH + EPSILON);

#pragma unroll 4
  for (u32 column = first; column < WIDTH; column += 128) {
    Chunk<float, 4> values = biased(column);
    if (!POST_NORM && biases) store(row + column, values);
    if (gains) {
      const Chunk<float, 4> factors = load<4>(gains + column);
      for (int i = 0; i < 4; i++) values.at[i] = (values.at[i] - mean) * scale * factors.at[i];
      add_biases(values, shifts, column);
    }
    if (POST_NORM) store(row + column, values);
    store_narrowed(operand + (u64)warp_index() * WIDTH + column, values);
  }
}

// A thread for each eight columns of a row of the operand.
KERNEL activate(const Input* input, u64 only_answers, const Element* product, const float* biases, Element* operand) {
  const u32 row = thread_index() / (INNER_WIDTH / 8);
  const u32 column = thread_index() % (INNER_WIDTH / 8) * 8;
  if (row >= row_count(input, only_answers)) return;
  const Element* inputs = product + (u64)row * (SWIGLU ? 2 : 1) * INNER_WIDTH;
  Chunk<float, 8> values = load_biased<8>(inputs, biases, column);
  if (SWIGLU) {
    const Chunk<float, 8> others = load_biased<8>(inputs, biases, INNER_WIDTH + column);
    for (int i = 0; i < 8; i++) values.at[i] = __fdividef(values.at[i], 1.f + __expf(-values.at[i])) * others.at[i];
  } else {
    // A NaN must come through, and fmaxf would make it 0.
    for (int i = 0; i < 8; i++) values.at[i] = values.at[i] < 0.f ? 0.f : values.at[i];
  }
  store_narrowed(operand + (u64)row * INNER_WIDTH + column, values);
}
