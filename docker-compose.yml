# Postgres, the service, two agents and an outside scheduler. docs/compose.md shows how to make the two secrets.
services:
  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: pilotage
      POSTGRES_DB: pilotage
      POSTGRES_PASSWORD: &password ${POSTGRES_PASSWORD:?set it in .env, see docs/compose.md}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the image's set-up runs a temporary server on the Unix socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, pilotage]
      interval: 2s
      timeout: 5s
      retries: 30
    restart: unless-stopped

  service:
    build: { context: ., target: pilotage }
    command: [pilotage, serve]
    environment:
      PILOTAGE_DB: postgresql://pilotage@postgres:5432/pilotage
      PGPASSWORD: *password
      PILOTAGE_LISTEN: 0.0.0.0:8460
      PILOTAGE_ADVERTISE: &url https://service:8460
      PILOTAGE_HOME: /var/lib/pilotage
      PILOTAGE_ADMIN_TOKEN: &admin-token ${PILOTAGE_ADMIN_TOKEN:?set it in .env, see docs/compose.md}
    ports:
      - 127.0.0.1:8460:8460
    volumes:
      - home:/var/lib/pilotage
    depends_on:
      postgres: { condition: service_healthy }
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - |
          import ssl, urllib.request
          trust = ssl.create_default_context(cafile="/var/lib/pilotage/certificate.pem")
          urllib.request.urlopen("https://localhost:8460/readyz", context=trust)
      interval: 5s
      timeout: 5s
      retries: 12
    restart: unless-stopped

  # Each role gets a volume with its token and the certificate. Only these two steps see `home`, which
  # holds the admin's token and the certificate's key, so no unit can read those.
  agent-token: &make-token
    build: { context: ., target: pilotage }
    command:
      - sh
      - -ec
      - |
        cd /var/lib/pilotage
        umask 077
        cp "$$PILOTAGE_CA" certificate.pem
        if [ ! -s token ]; then
          pilotage token revoke "compose-$$ROLE" 2>/dev/null || true  # one whose file is gone
          pilotage token create "compose-$$ROLE" --role "$$ROLE" > token
        fi
    environment: &as-admin
      ROLE: agent
      PILOTAGE_URL: *url
      PILOTAGE_TOKEN: *admin-token
      PILOTAGE_CA: /var/lib/service/certificate.pem
    volumes:
      - agent-access:/var/lib/pilotage
      - home:/var/lib/service:ro
    depends_on:
      service: { condition: service_healthy }

  scheduler-token:
    <<: *make-token
    environment: { <<: *as-admin, ROLE: scheduler }
    volumes:
      - scheduler-access:/var/lib/pilotage
      - home:/var/lib/service:ro

  agent1: &agent
    build: { context: ., target: pilotage }
    hostname: agent1
    init: true
    command: [sh, -c, "PILOTAGE_TOKEN=$$(cat /var/lib/access/token) exec pilotage agent"]
    environment: &as-client
      PILOTAGE_URL: *url
      PILOTAGE_CA: /var/lib/access/certificate.pem
      PILOTAGE_HOME: /var/lib/pilotage
    volumes:
      - agent-access:/var/lib/access:ro
    depends_on:
      agent-token: { condition: service_completed_successfully }
    restart: unless-stopped

  agent2:
    <<: *agent
    hostname: agent2

  scheduler:
    build: { context: ., target: pilotage }
    init: true
    command: [sh, -c, "PILOTAGE_TOKEN=$$(cat /var/lib/access/token) exec pilotage scheduler --name outside"]
    environment: *as-client
    volumes:
      - scheduler-access:/var/lib/access:ro
    depends_on:
      scheduler-token: { condition: service_completed_successfully }
    restart: unless-stopped

  tests:
    profiles: [tests]
    build: { context: ., target: tests }
    command: [pytest, -p, "no:cacheprovider", tests/service/integration]
    environment:
      PILOTAGE_URL: *url
      PILOTAGE_TOKEN: *admin-token
      PILOTAGE_CA: /var/lib/pilotage/certificate.pem
    volumes:
      - home:/var/lib/pilotage:ro
    depends_on:
      service: { condition: service_healthy }

volumes:
  database:
  home:
  agent-access:
  scheduler-access:
