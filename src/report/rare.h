#pragma once

#include <memory>
#include <optional>
#include <utility>

namespace heapspy {

// As std::optional, for a large member that hardly any of a report's 100,000 sites has.
template <typename Value>
class Rare {
 public:
  using value_type = Value;

  Rare() = default;
  // NOLINTBEGIN(*-explicit-*): it converts as an optional does.
  Rare(Value value) : value_(std::make_unique<Value>(std::move(value))) {}
  Rare(std::optional<Value> value) {
    if (value) value_ = std::make_unique<Value>(std::move(*value));
  }
  // NOLINTEND(*-explicit-*)
  Rare(const Rare& other) : value_(other ? std::make_unique<Value>(*other) : nullptr) {}
  Rare(Rare&&) noexcept = default;
  Rare& operator=(Rare other) noexcept {
    value_ = std::move(other.value_);
    return *this;
  }
  ~Rare() = default;

  explicit operator bool() const { return has_value(); }
  bool has_value() const { return value_ != nullptr; }
  Value& operator*() { return *value_; }
  const Value& operator*() const { return *value_; }
  Value* operator->() { return value_.get(); }
  const Value* operator->() const { return value_.get(); }
  const Value& value() const { return value_ ? *value_ : throw std::bad_optional_access(); }

  Value& emplace() { return *(value_ = std::make_unique<Value>()); }
  void reset() { value_.reset(); }

 private:
  std::unique_ptr<Value> value_;
};

}  // namespace heapspy
