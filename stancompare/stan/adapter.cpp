// The C interface that bridgestan.StanModel loads, on top of a model object that CmdStan compiled,
// and the sc_* calls that evaluate a matrix of points at once. Every constant is kept, whatever `propto` says.

#include <stan/model/model_base.hpp>
#include <stan/io/empty_var_context.hpp>
#include <stan/io/json/json_data.hpp>
#include <stan/math/prim/core/init_threadpool_tbb.hpp>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <exception>
#include <limits>
#include <memory>
#include <mutex>
#include <sstream>
#include <thread>

stan::model::model_base& new_model(stan::io::var_context& data, unsigned int seed, std::ostream* messages);

namespace {

using Vector = Eigen::VectorXd;
using In = Eigen::Map<const Vector>;
using Out = Eigen::Map<Vector>;
// This gives a thread a tape unless it has one. MinGW crashes in the destructor of a thread_local one.
using Tape = stan::math::ChainableStack;
constexpr double REJECTED = std::numeric_limits<double>::quiet_NaN();

struct Names {
  std::string text;
  int count = 0;

  Names() = default;
  explicit Names(const std::vector<std::string>& names) : count(names.size()) {
    for (const auto& name : names) text += (text.empty() ? "" : ",") + name;
  }
};

struct Model {
  std::unique_ptr<stan::model::model_base> stan;
  std::string name, info;
  Names unconstrained, constrained[2][2];  // indexed by [transformed parameters][generated quantities]

  int dimension() const { return unconstrained.count; }

  template <typename T>
  T evaluate(bool jacobian, Eigen::Matrix<T, -1, 1>& point) const {
    return jacobian ? stan->log_prob_jacobian(point, nullptr) : stan->log_prob(point, nullptr);
  }

  double gradient(bool jacobian, const double* point, double* out) const {
    Tape tape;
    stan::math::nested_rev_autodiff scope;
    Eigen::Matrix<stan::math::var, -1, 1> variables = In(point, dimension());
    stan::math::var value = evaluate(jacobian, variables);
    value.grad();
    for (int i = 0; i < dimension(); ++i) out[i] = variables[i].adj();
    return value.val();
  }

  // The number of values that a gradient records. An equation solver's inner steps are not among them.
  long tape_size(const double* point) const {
    Tape owner;
    const auto& tape = *stan::math::ChainableStack::instance_;
    stan::math::nested_rev_autodiff scope;
    const auto size = [&] { return tape.var_stack_.size() + tape.var_nochain_stack_.size(); };
    const auto before = size();
    Eigen::Matrix<stan::math::var, -1, 1> variables = In(point, dimension());
    evaluate(true, variables);
    return size() - before;
  }

  double density(bool jacobian, const double* point) const {
    Tape tape;  // ODE solvers differentiate even for plain doubles
    Vector copy = In(point, dimension());
    return evaluate(jacobian, copy);
  }

  // The derivative of the gradient along a direction, by a fourth-order central difference. The step is tuned to a
  // hundredth of the density's own width that way, so that neither the data's scale nor its offset matters.
  Vector curvature(bool jacobian, const Vector& point, const Vector& direction) const {
    auto difference = [&](double step) {
      Vector above = point + step * direction, below = point - step * direction;
      gradient(jacobian, above.data(), above.data());
      gradient(jacobian, below.data(), below.data());
      return Vector((above - below) / (2 * step));
    };
    if (direction.isZero(0)) return direction;
    Tape tape;
    const double size = (1 + std::abs(point.dot(direction.normalized()))) / direction.norm();
    double step = 1e-6 * size;
    Vector near = difference(step);
    for (int round = 0; round < 6; ++round) {
      const double wanted = std::clamp(0.01 / std::sqrt(std::abs(near.dot(direction))), 1e-14 * size, 1e-2 * size);
      if (!(wanted > 2 * step || wanted < step / 2)) break;
      near = difference(step = wanted);
    }
    return (4 * near - difference(2 * step)) / 3;
  }

  void constrain(bool transformed, bool generated, const double* point, double* out, stan::rng_t& rng) const {
    Tape tape;
    Vector copy = In(point, dimension()), values;
    stan->write_array(rng, copy, values, transformed, generated, nullptr);
    Out(out, values.size()) = values;
  }

  void unconstrain(const double* values, double* out) const {
    Vector point;
    stan->unconstrain_array(In(values, constrained[0][0].count), point, nullptr);
    Out(out, dimension()) = point;
  }
};

std::unique_ptr<stan::io::var_context> read_json(const char* text) {
  if (text == nullptr || *text == 0) return std::make_unique<stan::io::empty_var_context>();
  std::istringstream stream(text);
  return std::make_unique<stan::json::json_data>(stream);
}

// No exception may cross the C interface: it becomes a message and a status.
template <typename Work>
int guarded(char** error, Work work) {
  try {
    work();
    return 0;
  } catch (const std::exception& failure) {
    if (error) *error = strdup(failure.what());
  } catch (...) {
    if (error) *error = strdup("Stan failed without a message");
  }
  return -1;
}

// Calls work(row) for every row. Stan rejects a point by a domain_error, which calls reject(row);
// any other failure ends the whole batch.
template <typename Work, typename Reject>
int for_rows(long rows, int threads, char** error, Work work, Reject reject) {
  const long chunk = std::max(1L, rows / (16L * threads));
  std::atomic<long> next{0};
  std::exception_ptr failure;
  std::mutex lock;
  auto run = [&] {
    Tape tape;  // for all the rows, which would otherwise each make their own
    try {
      for (long first; (first = next.fetch_add(chunk)) < rows;)
        for (long row = first; row < std::min(rows, first + chunk); ++row) {
          try {
            work(row);
          } catch (const std::domain_error&) {
            reject(row);
          }
        }
    } catch (...) {
      std::lock_guard<std::mutex> held(lock);
      failure = std::current_exception();
      next = rows;
    }
  };
  return guarded(error, [&] {
    std::vector<std::thread> others;
    for (long i = 1; i < std::min<long>(threads, rows); ++i) others.emplace_back(run);
    run();
    for (auto& thread : others) thread.join();
    if (failure) std::rethrow_exception(failure);
  });
}

}  // namespace

extern "C" {

int bs_major_version = SC_MAJOR, bs_minor_version = SC_MINOR, bs_patch_version = SC_PATCH;

Model* bs_model_construct(const char* data, unsigned int seed, char** error) {
  auto model = std::make_unique<Model>();
  const int failed = guarded(error, [&] {
    stan::math::init_threadpool_tbb(1);  // threads go to rows, not to reduce_sum within a row
    model->stan.reset(&new_model(*read_json(data), seed, nullptr));
    model->name = model->stan->model_name();
    for (const auto& line : model->stan->model_compile_info()) model->info += line + "\n";
    std::vector<std::string> names;
    model->stan->unconstrained_param_names(names, false, false);
    model->unconstrained = Names(names);
    for (int transformed : {0, 1})
      for (int generated : {0, 1}) {
        names.clear();
        model->stan->constrained_param_names(names, transformed, generated);
        model->constrained[transformed][generated] = Names(names);
      }
  });
  return failed ? nullptr : model.release();
}

void bs_model_destruct(Model* model) { delete model; }
void bs_free_error_msg(char* message) { free(message); }
const char* bs_name(const Model* model) { return model->name.c_str(); }
const char* bs_model_info(const Model* model) { return model->info.c_str(); }
int bs_param_unc_num(const Model* model) { return model->dimension(); }
const char* bs_param_unc_names(const Model* model) { return model->unconstrained.text.c_str(); }

int bs_param_num(const Model* model, bool transformed, bool generated) {
  return model->constrained[transformed][generated].count;
}

const char* bs_param_names(const Model* model, bool transformed, bool generated) {
  return model->constrained[transformed][generated].text.c_str();
}

// StanModel looks these two up when it loads a library. stancompare calls neither, and they say so.
int bs_set_print_callback(void (*)(const char*, int), char** error) {
  return guarded(error, [] { throw std::logic_error("this adapter discards what a program prints"); });
}

int bs_param_initialize(const Model*, const char*, stan::rng_t*, double, int, bool, double*, char** error) {
  return guarded(error, [] { throw std::logic_error("this adapter leaves initial values to CmdStan"); });
}

stan::rng_t* bs_rng_construct(unsigned int seed, char**) {
  return new stan::rng_t(stan::services::util::create_rng(seed, 0));
}

void bs_rng_destruct(stan::rng_t* rng) { delete rng; }

int bs_param_constrain(const Model* model, bool transformed, bool generated, const double* point, double* out,
                       stan::rng_t* rng, char** error) {
  auto unused = stan::services::util::create_rng(0, 0);
  return guarded(error, [&] { model->constrain(transformed, generated, point, out, rng ? *rng : unused); });
}

int bs_param_unconstrain(const Model* model, const double* values, double* out, char** error) {
  return guarded(error, [&] { model->unconstrain(values, out); });
}

int bs_param_unconstrain_json(const Model* model, const char* json, double* out, char** error) {
  return guarded(error, [&] {
    Vector point;
    model->stan->transform_inits(*read_json(json), point, nullptr);
    Out(out, model->dimension()) = point;
  });
}

int bs_log_density(const Model* model, bool, bool jacobian, const double* point, double* value, char** error) {
  return guarded(error, [&] { *value = model->density(jacobian, point); });
}

int bs_log_density_gradient(const Model* model, bool, bool jacobian, const double* point, double* value,
                            double* gradient, char** error) {
  return guarded(error, [&] { *value = model->gradient(jacobian, point, gradient); });
}

int bs_log_density_hessian(const Model* model, bool, bool jacobian, const double* point, double* value,
                           double* gradient, double* hessian, char** error) {
  return guarded(error, [&] {
    const int k = model->dimension();
    *value = model->gradient(jacobian, point, gradient);
    Eigen::MatrixXd columns(k, k);
    for (int i = 0; i < k; ++i) columns.col(i) = model->curvature(jacobian, In(point, k), Vector::Unit(k, i));
    Eigen::Map<Eigen::MatrixXd>(hessian, k, k) = (columns + columns.transpose()) / 2;
  });
}

int bs_log_density_hessian_vector_product(const Model* model, bool, bool jacobian, const double* point,
                                          const double* direction, double* value, double* out, char** error) {
  return guarded(error, [&] {
    const int k = model->dimension();
    *value = model->density(jacobian, point);
    Out(out, k) = model->curvature(jacobian, In(point, k), In(direction, k));
  });
}

// The batch calls take row-major matrices, keep every constant, and give NaN for a row that Stan rejects.

int sc_log_density(const Model* model, bool jacobian, long rows, int threads, const double* points, double* values,
                   double* gradients, char** error) {
  const long k = model->dimension();
  return for_rows(
      rows, threads, error,
      [&](long row) {
        values[row] = gradients ? model->gradient(jacobian, points + row * k, gradients + row * k)
                                : model->density(jacobian, points + row * k);
      },
      [&](long row) { values[row] = REJECTED; });
}

// Each row has its own random stream, so that the result depends on neither the threads nor the blocks.
// A first stream of 0 says that nothing is random, which spares the slow seeding.
int sc_constrain(const Model* model, bool transformed, bool generated, unsigned int seed, unsigned int first_stream,
                 long rows, int threads, const double* points, double* out, char** error) {
  const long k = model->dimension(), width = model->constrained[transformed][generated].count;
  const auto unused = stan::services::util::create_rng(0, 0);
  return for_rows(
      rows, threads, error,
      [&](long row) {
        auto rng = generated && first_stream ? stan::services::util::create_rng(seed, first_stream + row) : unused;
        model->constrain(transformed, generated, points + row * k, out + row * width, rng);
      },
      [&](long row) { Out(out + row * width, width).setConstant(REJECTED); });
}

int sc_tape_size(const Model* model, long rows, int threads, const double* points, double* sizes, char** error) {
  return for_rows(
      rows, threads, error, [&](long row) { sizes[row] = model->tape_size(points + row * model->dimension()); },
      [&](long row) { sizes[row] = REJECTED; });
}

int sc_unconstrain(const Model* model, long rows, int threads, const double* values, double* out, char** error) {
  const long k = model->dimension(), width = model->constrained[0][0].count;
  return for_rows(
      rows, threads, error, [&](long row) { model->unconstrain(values + row * width, out + row * k); },
      [&](long row) { Out(out + row * k, k).setConstant(REJECTED); });
}

}  // extern "C"
