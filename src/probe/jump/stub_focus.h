#pragma once

#include "probe/focus.h"
#include "probe/jump/countdowns.h"
#include "probe/jump/tick_clock.h"
#include "probe/probe.h"

namespace heapspy {

// heapspy's side of stub::Focus.
class StubFocus final : public Focus {
 public:
  StubFocus(const ProbeContext& context, stub::Shared& shared, const TickClock& clock);

  // Again whenever hooks have been added.
  void announce_hooks();
  FocusListener* listener() const { return listener_; }

  void set_listener(FocusListener* listener) override { listener_ = listener; }
  std::size_t aim(std::span<const Address> calls) override;
  bool is_aimed() const override { return stub::load(focus_.depth) != 0; }
  void allow(const Allowance& allowance) override;
  bool ask_about_owner(Address block) override;
  Seconds spent() const override;
  Seconds time_stopped() const override;

 private:
  void wake_contexts() const;

  const ProbeContext& context_;
  stub::Focus& focus_;
  Countdowns countdowns_;
  const TickClock& clock_;
  FocusListener* listener_ = nullptr;
  std::uint32_t version_ = 0;
};

}  // namespace heapspy
