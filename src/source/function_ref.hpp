#pragma once

#include <type_traits>
#include <utility>

namespace torchleak {

/// A callable borrowed for the length of a call. Unlike std::function it never allocates.
template <typename Signature>
class FunctionRef;

template <typename Result, typename... Parameters>
class FunctionRef<Result(Parameters...)> {
 public:
  template <typename Callable>
    requires std::is_invocable_r_v<Result, const Callable&, Parameters...>
  FunctionRef(const Callable& callable)
      : callable_(&callable), call_([](const void* target, Parameters... parameters) -> Result {
          return static_cast<Result>((*static_cast<const Callable*>(target))(parameters...));
        }) {}

  Result operator()(Parameters... parameters) const { return call_(callable_, parameters...); }

 private:
  const void* callable_;
  Result (*call_)(const void*, Parameters...);
};

/// Gives a variable another value until the end of the scope.
template <typename T>
class Override {
 public:
  Override(T& variable, std::type_identity_t<T> value)
      : variable_(variable), saved_(std::exchange(variable, std::move(value))) {}
  Override(const Override&) = delete;
  Override& operator=(const Override&) = delete;
  ~Override() { variable_ = std::move(saved_); }

 private:
  T& variable_;
  T saved_;
};

}  // namespace torchleak
