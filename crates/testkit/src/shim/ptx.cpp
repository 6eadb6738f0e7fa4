// An interpreter of the few PTX instructions that emitted code has, one to a statement.
// Its layouts are those of NVIDIA's "Parallel Thread Execution ISA": "Matrix Fragments for
// mma.m16n8k16 with floating point type", the same for mma.m16n8k8, "ldmatrix" and "cp.async".

enum { warp = 32 };

// An instruction with the operands of one execution.
struct Call {
  const ShimInstruction &instruction;
  ShimOperand *operands;

  bool has(const char *qualifier) const { return strstr(instruction.opcode, qualifier); }
  int length(int argument) const { return instruction.arguments[argument].count; }

  uint64_t get(int argument, int item = 0) const {
    if (argument >= instruction.count || item >= length(argument)) shim_fail("too few operands for ", instruction.opcode);
    const auto &found = instruction.arguments[argument].items[item];
    return found.literal ? found.number : operands[found.number].bits;
  }
  float number(int argument, int item = 0) const { return __builtin_bit_cast(float, (uint32_t)get(argument, item)); }

  void set(int item, uint64_t bits) const {
    const ShimOperand &operand = operands[instruction.arguments[0].items[item].number];
    if (item >= length(0) || !operand.place) shim_fail("a result is no output in ", instruction.opcode);
    memcpy(operand.place, &bits, operand.size);
  }
  void set_number(int item, float value) const { set(item, __builtin_bit_cast(uint32_t, value)); }
};

static float widen(uint16_t bits, bool brain) {
  return brain ? __builtin_bit_cast(float, (uint32_t)bits << 16) : (float)__builtin_bit_cast(_Float16, bits);
}

static uint32_t narrow(float value, bool brain) {
  if (value != value) return 0x7fff;
  if (!brain) return __builtin_bit_cast(uint16_t, (_Float16)value);
  const uint32_t bits = __builtin_bit_cast(uint32_t, value), kept = bits >> 16, dropped = bits & 0xffff;
  return kept + (dropped > 0x8000 || (dropped == 0x8000 && kept % 2));
}

static char *global(uint64_t address, int bytes) {
  if (address % bytes) shim_fail("an address in the device's memory is misaligned");
  return (char *)address;
}

static char *shared(uint64_t address, int bytes) {
  if (address % bytes || address + bytes > (uint64_t)launch.shared_bytes)
    shim_fail("an address in shared memory is misaligned or out of range");
  return rc_shared + address;
}

static void convert_up(Call call) { call.set_number(0, widen(call.get(1), false)); }

static void convert_down(Call call) { call.set(0, narrow(call.number(1), call.has("bf16"))); }

// The first source goes to the upper half.
static void convert_two(Call call) {
  call.set(0, narrow(call.number(1), call.has("bf16")) << 16 | narrow(call.number(2), call.has("bf16")));
}

static void maximum(Call call) {
  const float a = call.number(1), b = call.number(2);
  call.set_number(0, a != a || b != b ? NAN : a > b || (a == b && signbit(b)) ? a : b);
}

static void power_of_two(Call call) {
  const float power = exp2f(call.number(1));
  call.set_number(0, power < 0x1p-126f ? 0 : power);
}

static void load(Call call) {
  const int count = call.has(".v4") ? 4 : call.has(".v2") ? 2 : 1;
  const uint32_t *words = (uint32_t *)global(call.get(1), 4 * count);
  for (int at = 0; at < count; at++) call.set(at, words[at]);
}

// Its target is undefined from now until a wait covers it.
static void start_copy(Call call) {
  Thread &self = threads[shim_thread];
  const int size = call.get(2), read = call.instruction.count > 3 ? call.get(3) : size;
  if (read > size || (size != 16 && (call.has(".cg") || (size != 4 && size != 8)))) shim_fail("a copy has a bad size");
  if (self.copy_count == most_copies) shim_fail("too many copies are under way");
  Copy &copy = self.copies[self.copy_count++] = {shared(call.get(0), size), {}, size, self.batches};
  if (read) memcpy(copy.bytes, global(call.get(1), size), read);
  memset(copy.to, poison, size);
}

static void commit(Call) { threads[shim_thread].batches++; }

static void wait(Call call) {
  Thread &self = threads[shim_thread];
  int kept = 0;
  for (const Copy *copy = self.copies; copy < self.copies + self.copy_count; copy++)
    if (copy->batch < self.batches - (int)call.get(0)) memcpy(copy->to, copy->bytes, copy->size);
    else self.copies[kept++] = *copy;
  self.copy_count = kept;
}

// Lanes 8m to 8m + 7 give the rows of matrix m. Four consecutive lanes get one row, two elements each.
static void load_matrices(Call call) {
  const int count = call.has(".x4") ? 4 : call.has(".x2") ? 2 : 1, lane = shim_thread % warp;
  Offer row = {&call.instruction, {}};
  // All lanes must have come before any row is read.
  meet(row, warp);
  if (lane < 8 * count) memcpy(row.words, shared(call.get(1), 16), 16);
  meet(row, warp);
  for (int matrix = 0; matrix < count; matrix++) {
    uint16_t two[2];
    for (int i = 0; i < 2; i++) {
      const int along = lane / 4, across = lane % 4 * 2 + i, transposed = call.has(".trans");
      const char *elements = (const char *)offer_of(8 * matrix + (transposed ? across : along), warp);
      memcpy(&two[i], elements + 2 * (transposed ? along : across), 2);
    }
    call.set(matrix, (uint32_t)two[1] << 16 | two[0]);
  }
}

// D = A B + C, where A is 16 x depth and B is depth x 8. A register holds its elements from low to high.
// Each sum is rounded once. The hardware has its own order and rounding.
static void multiply(Call call) {
  static float a[16][16], b[16][8];
  const bool brain = call.has("bf16");
  const int depth = call.has("k16") ? 16 : 8;
  const auto element = [&](const uint64_t *registers, int i) { return widen(registers[i / 2] >> 16 * (i % 2), brain); };
  Offer own = {&call.instruction, {}};
  for (int i = 0; i < depth / 4; i++) own.words[i] = call.get(1, i);
  for (int i = 0; i < depth / 8; i++) own.words[4 + i] = call.get(2, i);
  meet(own, warp);
  // The lanes go on one after another, so the first one lays out the tiles for all.
  for (int lane = 0; lane < warp && shim_thread % warp == (shim_block % 2 ? warp - 1 : 0); lane++) {
    const int group = lane >> 2, member = lane % 4;
    const uint64_t *offer = offer_of(lane, warp);
    for (int i = 0; i < depth / 2; i++)
      a[i < 2 || (4 <= i && i < 6) ? group : group + 8][member * 2 + (i & 1) + (i >= 4 ? 8 : 0)] = element(offer, i);
    for (int i = 0; i < depth / 4; i++) b[member * 2 + (i & 1) + (i >= 2 ? 8 : 0)][group] = element(offer + 4, i);
  }
  const int group = (shim_thread % warp) >> 2, member = shim_thread % 4;
  for (int i = 0; i < 4; i++) {
    double sum = call.number(3, i);
    for (int k = 0; k < depth; k++) sum += (double)a[i < 2 ? group : group + 8][k] * b[k][member * 2 + (i & 1)];
    call.set_number(i, sum);
  }
}

// An empty statement only hides a value from the compiler.
static void nothing(Call) {}

template <void (*meaning)(Call)> static void run(const ShimInstruction &instruction, ShimOperand *operands) {
  meaning({instruction, operands});
}

static const struct { const char *opcodes; decltype(ShimInstruction::run) run; } meanings[] = {
    {"  ", run<nothing>},
    {" cvt.f32.f16 ", run<convert_up>},
    {" cvt.rn.f16.f32 cvt.rn.bf16.f32 ", run<convert_down>},
    {" cvt.rn.f16x2.f32 cvt.rn.bf16x2.f32 ", run<convert_two>},
    {" max.NaN.f32 ", run<maximum>},
    {" ex2.approx.ftz.f32 ", run<power_of_two>},
    {" ld.global.cs.nc.b32 ld.global.cs.nc.v2.b32 ld.global.cs.nc.v4.b32 ", run<load>},
    {" cp.async.ca.shared.global cp.async.cg.shared.global ", run<start_copy>},
    {" cp.async.commit_group ", run<commit>},
    {" cp.async.wait_group ", run<wait>},
    {" ldmatrix.sync.aligned.m8n8.x1.shared.b16 ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16"
     " ldmatrix.sync.aligned.m8n8.x2.shared.b16 ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16"
     " ldmatrix.sync.aligned.m8n8.x4.shared.b16 ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 ",
     run<load_matrices>},
    {" mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32"
     " mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 ",
     run<multiply>},
};

static void parse(ShimInstruction &instruction, const char *text) {
  const int length = strcspn(text, " ;");
  snprintf(instruction.opcode, sizeof instruction.opcode, " %.*s ", length, text);
  for (const auto &meaning : meanings)
    if (strstr(meaning.opcodes, instruction.opcode)) instruction.run = meaning.run;
  if (!instruction.run) shim_fail("there is no meaning for ", text);
  bool in_vector = false;
  for (char *at = (char *)text + length; *at;) {
    if (*at == '%' || ('0' <= *at && *at <= '9')) {
      if (!in_vector) instruction.count++;
      auto &argument = instruction.arguments[instruction.count - 1];
      argument.items[argument.count++] = {*at != '%', (int)strtol(at + (*at == '%'), &at, 10)};
      continue;
    }
    if (!strchr(" ,;[]{}", *at)) shim_fail("an operand is not understood in ", text);
    if (*at == '{') instruction.count++;
    in_vector = *at == '{' || (in_vector && *at != '}');
    at++;
  }
}

void shim_asm(ShimInstruction &instruction, const char *text, ShimOperand *operands) {
  if (!instruction.run) parse(instruction, text);
  instruction.run(instruction, operands);
}
