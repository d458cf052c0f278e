// The README's program as C++ would have it.
#include <pqpool.h>

#include <iostream>
#include <memory>
#include <string>

static bool add(pqpool *pool, std::string &sum, pqpool_error *err) {
    const pqpool_transaction_body body = [](PGconn *conn, void *context) {
        const std::unique_ptr<PGresult, decltype(&PQclear)> result(PQexec(conn, "SELECT 2 + 3"),
                                                                   PQclear);
        if (PQntuples(result.get()) == 1) {
            *static_cast<std::string *>(context) = PQgetvalue(result.get(), 0, 0);
        }
        return true;
    };
    pqpool_query query{};
    query.sql = "SELECT 1";
    PQPOOL_SCOPED pqpool_lease lease{};
    return pqpool_acquire(pool, &lease, err) == PQPOOL_OK &&
           pqpool_exec(pool, query.sql, 0, nullptr, nullptr, err) == PQPOOL_OK &&
           pqpool_exec_query(pool, &query, nullptr, err) == PQPOOL_OK &&
           pqpool_transact(pool, nullptr, body, &sum, err) == PQPOOL_OK;
}

int main(int argc, char **argv) {
    pqpool_error err;
    const std::unique_ptr<pqpool, decltype(&pqpool_free)> pool(
        pqpool_open(argc > 1 ? argv[1] : nullptr, "max_size=2", &err), pqpool_free);
    std::string sum;
    if (!pool || !add(pool.get(), sum, &err)) {
        std::cerr << err.message << '\n';
        return 1;
    }
    std::cout << "2 + 3 = " << sum << '\n';
}
