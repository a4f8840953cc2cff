#include "types/allocation_type.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <gtest/gtest.h>
#include <link.h>

#include <array>

namespace heapspy {
namespace {

std::array<void*, 16> allocating_stack;
alignas(16) std::array<char, 256> only_block;

void* allocate_with_stack(std::size_t /*size*/) {
  backtrace(allocating_stack.data(), allocating_stack.size());
  return only_block.data();
}

// Runs the functions of tests/targets/typed/allocation_sites.cpp in this process.
class AllocationSites : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    ASSERT_NE(library_, nullptr) << dlerror();
    link_map* map = nullptr;
    ASSERT_EQ(dlinfo(library_.get(), RTLD_DI_LINKMAP, static_cast<void*>(&map)), 0);
    module_ = {.path = path_,
               .bias = map->l_addr,
               .image = ElfImage::open(Descriptor::open(path_, O_RDONLY))};
    types_.emplace(std::array{&std::as_const(module_)}, debug_files_, std::span<const TypeHint>(),
                   [](double /*share*/) {});
    *find<void* (*)(std::size_t)>("allocate") = allocate_with_stack;
    *find<void (*)(const void*)>("use") = [](const void* /*block*/) {};
  }

  // Their names, with a mark on characters.
  std::string types_of(const char* site) {
    find<void(void*)>(site)(nullptr);
    std::vector<Address> stack;
    for (void* const pointer : allocating_stack) {
      const Address address(reinterpret_cast<std::uintptr_t>(pointer));
      if (!stack.empty() || types_->module_at(address) != nullptr) stack.push_back(address);
    }
    EXPECT_FALSE(stack.empty());
    std::string names;
    for (const Type* const each : find_allocation_types(*types_, stack))
      names += (names.empty() ? "" : ", ") + each->name +
               (each->kind == Type::Kind::character ? "!" : "");
    return names;
  }

  template <typename Value>
  Value* find(const char* name) const {
    return reinterpret_cast<Value*>(dlsym(library_.get(), name));
  }

  std::string path_ = std::string(ALLOCATION_SITES) + GetParam() + ".so";
  std::unique_ptr<void, int (*)(void*)> library_{dlopen(path_.c_str(), RTLD_NOW), dlclose};
  Module module_;
  DebugFiles debug_files_;
  std::optional<ProgramTypes> types_;
};

TEST_P(AllocationSites, TheVariableThatReceivesTheBlockGivesItsType) {
  EXPECT_EQ(types_of("directly"), "Order");
  EXPECT_EQ(types_of("as_pointers"), "Order*");
  EXPECT_EQ(types_of("with_new"), "Session");
  EXPECT_EQ(types_of("as_text"), "char!");
  EXPECT_EQ(types_of("as_void"), "");
}

TEST_P(AllocationSites, WrappersAreLookedThroughForFiveFrames) {
  EXPECT_EQ(types_of("through_a_wrapper"), "Invoice");
  EXPECT_EQ(types_of("through_memset"), "Order");
  EXPECT_EQ(types_of("as_bytes_first"), "char!, Invoice");
  EXPECT_EQ(types_of("in_the_fifth_frame"), "Order");
  EXPECT_EQ(types_of("in_the_sixth_frame"), "");
}

TEST_P(AllocationSites, VariablesForOtherBlocksSayNothing) {
  EXPECT_EQ(types_of("for_a_field"), "");
  EXPECT_EQ(types_of("beside_another"), "");
  EXPECT_EQ(types_of("as_either"), "");
}

TEST_P(AllocationSites, AnyAddressIsSafeToAskAbout) {
  EXPECT_TRUE(find_allocation_types(*types_, std::array{Address(), Address(1)}).empty());
  for (const Segment& segment : module_.image->segments()) {
    const AddressRange range = module_.range_of(segment);
    for (Address address = range.start; address <= range.end; address = address + 1) {
      for (const Type* const each : find_allocation_types(*types_, std::array{address}))
        EXPECT_GT(each->size, 0U);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Compilers, AllocationSites, testing::Values(ALLOCATION_SITE_BUILDS));

}  // namespace
}  // namespace heapspy
