# shellcheck shell=bash
# What scripts/test, scripts/bench and .ci/run share. Source it.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
use_docker=false
build_suffix=
setup_options=()

say() {
    echo "${0##*/}: $*" >&2
}

die() {
    say "$@"
    exit 2
}

# Prints the comment at the top of the running script.
usage() {
    sed -n '2,/^[^#]/s/^# \?//p' "$0"
}

# Whether what a Debian package provides is here, however it was installed.
have() {
    case $1 in
    libc6-dev) cc -E -x c -include stdio.h /dev/null ;;
    libpq-dev) pkg-config --exists libpq ;;
    check) pkg-config --exists check ;;
    libuv1-dev) pkg-config --exists libuv ;;
    libaprutil1-dev) pkg-config --exists apr-util-1 ;;
    libzdb-dev) pkg-config --exists zdb ;;
    libhikaricp-java) test -e /usr/share/java/HikariCP.jar ;;
    libpostgresql-jdbc-java) test -e /usr/share/java/postgresql.jar ;;
    libclang-rt-dev) compgen -G "$(clang -print-runtime-dir)/libclang_rt.fuzzer*" ;;
    postgresql) test -x "${PQPOOL_TEST_BINDIR:-$(pg_config --bindir)}/initdb" ;;
    default-jdk-headless) have javac ;;
    nftables) have nft ;;
    ninja-build) have ninja ;;
    prometheus) have promtool ;;
    xz-utils) have xz ;;
    *) PATH=$PATH:/usr/sbin:/sbin type -P "$1" ;;
    esac >/dev/null 2>&1
}

lacking() {
    local package
    for package; do
        have "$package" || echo "$package"
    done
}

# install_packages "REQUIRED..." "OPTIONAL...": goes on without the optional ones if it must.
install_packages() {
    local required optional missing
    read -ra required <<<"$1"
    read -ra optional <<<"${2-}"
    mapfile -t missing < <(lacking "${required[@]}" "${optional[@]}")
    ((${#missing[@]} > 0)) || return 0
    if have apt-get; then
        say "installing ${missing[*]}"
        "$root/scripts/apt-install" "${missing[@]}" >&2 || say "the installation failed"
    fi
    mapfile -t missing < <(lacking "${required[@]}")
    ((${#missing[@]} == 0)) || die "install these first (Debian's names): ${missing[*]}"
    mapfile -t missing < <(lacking "${optional[@]}")
    ((${#missing[@]} == 0)) || say "going on without these (Debian's names): ${missing[*]}"
}

# install_with_toolchain "REQUIRED..." "OPTIONAL...": adds what every build and run needs.
install_with_toolchain() {
    local toolchain="gcc libc6-dev meson ninja-build pkg-config libpq-dev"
    local server="postgresql openssl"
    if $use_docker || [[ -n ${PQPOOL_TEST_CONNINFO-} ]]; then
        install_packages "$toolchain $1" "$server $2"
    else
        install_packages "$toolchain $server $1" "$2"
    fi
}

install_bench_packages() {
    install_with_toolchain "" \
        "libaprutil1-dev libzdb-dev libhikaricp-java libpostgresql-jdbc-java default-jdk-headless"
}

# use_postgres PREFIX|MAJOR: builds against that libpq and runs that server.
use_postgres() {
    local prefix=$1 name libdir
    if [[ $1 =~ ^[0-9]+$ ]]; then
        prefix=$root/build-postgres/$1
        name=$1
        if [[ ! -x $prefix/bin/initdb ]]; then
            have micromamba || die "--postgres $1 needs micromamba; or give a prefix"
            micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge \
                "postgresql=$1" >&2
        fi
    fi
    [[ -x $prefix/bin/pg_config ]] || die "no PostgreSQL in $prefix: it has no bin/pg_config"
    prefix=$(realpath "$prefix")
    libdir=$("$prefix/bin/pg_config" --libdir)
    export PQPOOL_TEST_BINDIR=$prefix/bin
    # In the environment, so that the programs that the packaging tests build follow too.
    export PKG_CONFIG_PATH=$libdir/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}
    export LD_RUN_PATH=$libdir
    build_suffix+=-postgres${name:-${prefix//[^[:alnum:]]/-}}
}

# Runs a command, and shows its output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || {
        echo "$output" >&2
        return 1
    }
}

# configure NAME: sets $build. Meson looks for optional dependencies only when it configures, so it
# does so on every run.
configure() {
    build=$root/build-$1$build_suffix
    [[ ! -e $build/build.ninja ]] || setup_options+=(--reconfigure)
    quietly meson setup "${setup_options[@]}" "$build" "$root"
}

compile() {
    say "building in ${build#"$PWD"/}"
    if [[ -t 2 ]]; then
        ninja -C "$build" "$@" >&2
    else
        quietly ninja -C "$build" "$@"
    fi
}

compose() {
    local command=(docker compose)
    "${command[@]}" version >/dev/null 2>&1 || command=(docker-compose)
    "${command[@]}" --file "$root/docker-compose.yml" --project-name "pqpool-$$" "$@"
}

stop_container() {
    trap - EXIT
    compose down --volumes >&2
}

start_container() {
    local container health=starting address
    quietly docker info || die "--docker needs a running Docker engine"
    trap stop_container EXIT
    compose up --detach >&2
    container=$(compose ps -q postgres)
    while [[ $health == starting ]]; do
        sleep 0.5
        health=$(docker inspect --format '{{.State.Health.Status}}' "$container")
    done
    [[ $health == healthy ]] || die "the container is $health: $(compose logs)"
    address=$(compose port postgres 5432)
    export PQPOOL_TEST_CONNINFO="host=127.0.0.1 port=${address##*:} user=postgres password=pqpool \
dbname=postgres sslmode=disable"
}

# with_server test|bench COMMAND...
with_server() {
    ulimit -Sn "$(ulimit -Hn)"
    "$build/test/support/with-server" "$@"
}
