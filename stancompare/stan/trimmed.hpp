// Stan compiles 16 variants of a program's density, and 2 of its outputs. This header, read before the program, leaves
// 4 and 1: every constant is kept, and a std::vector is copied to an Eigen one. That nearly halves the compile.

namespace stan {
namespace model {

template <typename M>
class trimmed_model : public model_base_crtp<trimmed_model<M>> {
  const M& program() const { return static_cast<const M&>(*this); }

 public:
  using model_base_crtp<trimmed_model<M>>::model_base_crtp;

  template <bool propto, bool jacobian, typename T>
  T log_prob(Eigen::Matrix<T, -1, 1>& point, std::ostream* messages) const {
    return program().template log_prob<false, jacobian>(point, messages);
  }

  template <bool propto, bool jacobian, typename T>
  T log_prob(std::vector<T>& point, std::vector<int>&, std::ostream* messages) const {
    Eigen::Matrix<T, -1, 1> copy = Eigen::Map<Eigen::Matrix<T, -1, 1>>(point.data(), point.size());
    return program().template log_prob<false, jacobian>(copy, messages);
  }

  void write_array(stan::rng_t& rng, Eigen::VectorXd& point, Eigen::VectorXd& values, bool transformed, bool generated,
                   std::ostream* messages) const override {
    program().write_array(rng, point, values, transformed, generated, messages);
  }

  void write_array(stan::rng_t& rng, std::vector<double>& point, std::vector<int>&, std::vector<double>& values,
                   bool transformed, bool generated, std::ostream* messages) const override {
    Eigen::VectorXd copy = Eigen::Map<Eigen::VectorXd>(point.data(), point.size()), out;
    // If the program throws, CmdStan still prints what had been written.
    struct Copy {
      const Eigen::VectorXd& from;
      std::vector<double>& to;
      ~Copy() { to.assign(from.data(), from.data() + from.size()); }
    } at_exit{out, values};
    program().write_array(rng, copy, out, transformed, generated, messages);
  }
};

}  // namespace model
}  // namespace stan

// The generated class names its base so.
#define model_base_crtp trimmed_model
