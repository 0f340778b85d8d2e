# Serves an exported policy, with no Ray, torch or Java. From the repository root:
#   docker build -f cluster/serving/Dockerfile -t altrans-serve .
#   docker run -p 8081:8081 -e ALTRANS_KEY -v "$PWD/policies/mine:/policy:ro" -v classroom:/classroom altrans-serve
FROM python:3.14-slim AS build
WORKDIR /source
RUN python -m venv /opt/altrans
COPY cluster/serving/requirements.txt constraints.txt ./
RUN /opt/altrans/bin/pip install --no-cache-dir --constraint constraints.txt -r requirements.txt
COPY pyproject.toml README.md ./
COPY altrans altrans
COPY agents agents
COPY cluster cluster
COPY configs configs
COPY envs envs
COPY rewards rewards
RUN /opt/altrans/bin/pip install --no-cache-dir --no-deps .

FROM python:3.14-slim
COPY --from=build /opt/altrans /opt/altrans
RUN useradd --create-home altrans && install -d -o altrans /classroom
USER altrans
ENV PATH=/opt/altrans/bin:$PATH ORT_DISABLE_TELEMETRY=1 ALTRANS_CLASSROOM=/classroom
EXPOSE 8081
ENTRYPOINT ["altrans"]
# A non-loopback host requires ALTRANS_KEY.
CMD ["serve", "--policy", "/policy", "--host", "0.0.0.0"]
