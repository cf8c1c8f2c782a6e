// Crocoddyl's BoxFDDP on an action model that calls CasADi's generated C.
#include <algorithm>
#include <crocoddyl/core/action-base.hpp>
#include <crocoddyl/core/solvers/box-fddp.hpp>
#include <crocoddyl/core/states/euclidean.hpp>

using Generated = int (*)(const double **arguments, double **results, long long *, double *, int);
using Data = std::shared_ptr<crocoddyl::ActionDataAbstract>;
using Point = Eigen::Ref<const Eigen::VectorXd>;
using Rows = std::vector<Eigen::VectorXd>;

// `derivatives` gives structural nonzeros only. Entry e belongs at offset[e] of matrix[e].
struct Functions {
  Generated values, derivatives;
  int nonzeros;
  const int *matrix, *offset;
};

class GeneratedAction : public crocoddyl::ActionModelAbstract {
 public:
  GeneratedAction(int nx, int nu, const Functions &functions)
      : ActionModelAbstractTpl(std::make_shared<crocoddyl::StateVector>(nx), nu),
        functions_(functions),
        nonzeros_(functions.nonzeros) {}

  void calc(const Data &data, const Point &x, const Point &u) override {
    const double *arguments[] = {x.data(), u.data()};
    double *results[] = {&data->cost, data->xnext.data()};
    functions_.values(arguments, results, nullptr, nullptr, 0);
  }

  void calcDiff(const Data &data, const Point &x, const Point &u) override {
    const double *arguments[] = {x.data(), u.data()};
    double *results[] = {nonzeros_.data()};
    functions_.derivatives(arguments, results, nullptr, nullptr, 0);
    double *matrices[] = {data->Lx.data(),  data->Lxx.data(), data->Lu.data(), data->Luu.data(),
                          data->Lxu.data(), data->Fx.data(),  data->Fu.data()};
    for (int e = 0; e < functions_.nonzeros; e++)
      matrices[functions_.matrix[e]][functions_.offset[e]] = nonzeros_[e];
  }

  std::shared_ptr<ActionModelBase> cloneAsDouble() const override {
    return std::make_shared<GeneratedAction>(*this);
  }
  std::shared_ptr<ActionModelBase> cloneAsFloat() const override {
    throw std::logic_error("The generated code is in double precision.");
  }

 private:
  Functions functions_;
  std::vector<double> nonzeros_;
};

struct Peer {
  crocoddyl::SolverBoxFDDP solver;
  Rows x, u;  // the guess
};

static Rows read_rows(const double *values, int count, int width) {
  Rows rows;
  for (int k = 0; k < count; k++) rows.push_back(Eigen::VectorXd::Map(values + k * width, width));
  return rows;
}

extern "C" {

Peer *create(int nx, int nu, int horizon, const Functions *stage, const Functions *end,
             const double *u_min, const double *u_max, const double *x, const double *u) {
  auto running = std::make_shared<GeneratedAction>(nx, nu, *stage);
  running->set_u_lb(Eigen::VectorXd::Map(u_min, nu));
  running->set_u_ub(Eigen::VectorXd::Map(u_max, nu));
  auto problem = std::make_shared<crocoddyl::ShootingProblem>(
      Eigen::VectorXd::Map(x, nx),
      std::vector<std::shared_ptr<crocoddyl::ActionModelAbstract>>(horizon, running),
      std::make_shared<GeneratedAction>(nx, nu, *end));
  problem->set_nthreads(1);  // it ignores OMP_NUM_THREADS
  return new Peer{crocoddyl::SolverBoxFDDP(problem), read_rows(x, horizon + 1, nx),
                  read_rows(u, horizon, nu)};
}

void destroy(Peer *peer) { delete peer; }
int last_iteration(const Peer *peer) { return static_cast<int>(peer->solver.get_iter()); }

// The guess is not declared feasible: that is the default, and takes fewer iterations on most.
bool solve(Peer *peer, int max_iterations) {
  return peer->solver.solve(peer->x, peer->u, max_iterations, false);
}

// The real-time iteration: shift the last plan, and improve it once from the state x.
void control(Peer *peer, const double *x) {
  crocoddyl::SolverBoxFDDP &solver = peer->solver;
  std::copy(solver.get_xs().begin() + 1, solver.get_xs().end(), peer->x.begin());
  std::copy(solver.get_us().begin() + 1, solver.get_us().end(), peer->u.begin());
  peer->x.back() = solver.get_xs().back();
  peer->u.back() = solver.get_us().back();
  peer->x[0] = Eigen::VectorXd::Map(x, peer->x[0].size());
  solver.get_problem()->set_x0(peer->x[0]);
  solver.solve(peer->x, peer->u, 1, false);
}

void read_plan(const Peer *peer, double *x, double *u) {
  for (const auto &row : peer->solver.get_xs()) x = std::copy_n(row.data(), row.size(), x);
  for (const auto &row : peer->solver.get_us()) u = std::copy_n(row.data(), row.size(), u);
}
}
