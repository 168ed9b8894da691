# One image for both the Flex Template's launcher and Dataflow's workers. Build it from the repository's root.
FROM apache/beam_python3.14_sdk:2.79.0

COPY --from=gcr.io/dataflow-templates-base/python314-template-launcher-base:latest \
    /opt/google/dataflow/python_template_launcher /opt/google/dataflow/python_template_launcher

COPY pyproject.toml README.md /src/
COPY yoloprep /src/yoloprep
RUN pip install --no-cache-dir "/src[gcp,formats]" "apache-beam==2.79.0"

COPY pipelines/dataflow_main.py /template/
ENV FLEX_TEMPLATE_PYTHON_PY_FILE=/template/dataflow_main.py
