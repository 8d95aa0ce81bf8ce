FROM python:3.13-slim AS build
WORKDIR /src
COPY . .
RUN python -m venv /opt/pilotage && /opt/pilotage/bin/pip install --no-cache-dir -c constraints.txt .

FROM build AS build-tests
RUN /opt/pilotage/bin/pip install --no-cache-dir -c constraints.txt ".[test]"

FROM python:3.13-slim AS base
ENV PATH=/opt/pilotage/bin:$PATH PILOTAGE_HOME=/var/lib/pilotage
# A new volume takes its owner from this folder.
RUN useradd --uid 10001 --create-home pilotage && install -d -o pilotage -g pilotage -m 700 /var/lib/pilotage
USER 10001
WORKDIR /home/pilotage

FROM base AS tests
COPY --from=build-tests /opt/pilotage /opt/pilotage
COPY pyproject.toml ./
COPY tests tests
CMD ["pytest", "tests/service/integration"]

FROM base AS pilotage
COPY --from=build /opt/pilotage /opt/pilotage
EXPOSE 8460
CMD ["pilotage", "serve", "--listen", "0.0.0.0:8460", "--advertise", "https://localhost:8460"]
