// The simulated device, as the stand-ins for the driver, cuBLAS and NVRTC share it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#define EXPORT extern "C" __attribute__((visibility("default")))

// The driver's own numbers.
enum Result {
  SUCCESS = 0,
  INVALID_VALUE = 1,
  OUT_OF_MEMORY = 2,
  NOT_INITIALIZED = 3,
  NO_DEVICE = 100,
  INVALID_DEVICE = 101,
  INVALID_IMAGE = 200,
  INVALID_CONTEXT = 201,
  NOT_FOUND = 500,
  ILLEGAL_ADDRESS = 700,
  MISALIGNED_ADDRESS = 716,
  LAUNCH_FAILED = 719,
  CAPTURE_UNSUPPORTED = 900,
  CAPTURE_INVALIDATED = 901,
};

// The variable GPU_SIM_<name>.
//   DEVICES, MEMORY_MB, DRIVER and CAPABILITY describe the machine.
//   INIT_ERROR, FAIL_CAPTURES, FAIL_AT_KERNEL and HANG_AT_KERNEL stage faults.
//   REPLACE, WITH and BUG plant bugs.
//   With IDLE=1 kernels do nothing, which leaves the host's cost.
std::string text_setting(const std::string& name);
long setting(const std::string& name, long usual);

// Adds to the counter that a test reads by this name. Returns its new value.
long count(const std::string& name, long amount = 1);

// As on a real GPU, a fault spoils the context: every later call returns it.
void raise_fault(Result fault, const std::string& why);
// SUCCESS if this thread has a context that works.
Result context_status();

// Whether a live allocation of the device holds all these bytes.
bool is_allocated(uint64_t address, size_t bytes);
// As is_allocated, and raises a fault if it does not.
bool check_allocated(uint64_t address, size_t bytes, const char* user);

struct Work {
  // What it does, apart from the memory that it does it to.
  std::string description;
  std::function<void()> run;
};

// Work is only queued, and is run when the host waits for it. So a missing wait gives a wrong answer.
class Stream {
 public:
  void enqueue(Work work);
  // How much has ever been queued.
  uint64_t position();
  void run_until(uint64_t position);
  bool is_idle();

  // While it is being captured, its work goes here and is not queued.
  std::unique_ptr<std::vector<Work>> capture;

 private:
  std::mutex running_;
  std::mutex queue_lock_;
  std::deque<Work> queue_;
  uint64_t finished_ = 0;
};

// A kernel that NVRTC's stand-in has compiled for the host.
struct Kernel {
  std::string name;
  int parameters;
  void (*call)(const uint64_t* arguments);
  // Where the built-in variables and the shared memory of its module are.
  struct Module* module;
};

void run_kernel(const Kernel& kernel, unsigned blocks, unsigned threads, const uint64_t* arguments);
