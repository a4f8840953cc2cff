// A pool of its own, fed by malloc. "run N" takes N blocks and gives back every other one.

#include "processor.h"
#include "target.h"

class Pool {
 public:
  // The last two arguments are passed on the stack.
  [[gnu::noinline, gnu::used]] void* take(std::size_t size, long a, long b, long c, long d, long e,
                                          long f) {
    require(a + b + c + d == 10 && e == 5 && f == 6, "the arguments arrive");
    if (left_ < size) next_ = static_cast<char*>(std::malloc(left_ = 4096));
    left_ -= size;
    return next_ + left_;
  }

 private:
  char* next_ = nullptr;
  std::size_t left_ = 0;
};

SITE void give_back(void* block) {
  used(block);
}

SITE void use_pool(Pool& pool, long count) {
  for (long index = 0; index < count; ++index) {
    void* const block =
        used(&pool)->take(used(64), used(1), used(2), used(3), used(4), used(5), used(6));
    // A compiler that can see the function keeps values in the registers that it leaves alone.
    if (index % 2 == 0) require(give_back_keeping(block, index) == index, "registers are kept");
  }
}

int main() {
  Pool pool;
  serve([&](Command command) { use_pool(pool, command.number), say("done"); });
}
