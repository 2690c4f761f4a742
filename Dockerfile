# For a CPU:          docker build -t simplax .
# For an NVIDIA GPU:  docker build -t simplax --build-arg JAX="jax[cuda13]" .
FROM python:3.14-slim

# JAX's CUDA wheels bring their own libraries, so both images have the same base.
ARG JAX=jax

WORKDIR /opt/simplax
COPY pyproject.toml README.md LICENSE ./
COPY src ./src
RUN python -m pip install --no-cache-dir ".[cluster]" "$JAX" \
    && useradd --create-home --uid 1000 simplax \
    && install -d -o simplax -g simplax /work

# These stay writable when "docker run --user" gives another user, to match a mounted folder.
ENV SIMPLAX_CACHE_DIR=/tmp/simplax MPLCONFIGDIR=/tmp/matplotlib
USER 1000
WORKDIR /work
ENTRYPOINT ["simplax"]
CMD ["--help"]
