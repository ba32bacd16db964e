# Build from the repository's root: docker build -f deploy/Dockerfile -t secondkey .
# The base needs a shell, ldd, and Python 3.11 or later with venv.
ARG PYTHON_IMAGE=python:3.13-slim

FROM ${PYTHON_IMAGE} AS build
RUN python3 -m venv /opt/secondkey
COPY . /source
RUN /opt/secondkey/bin/pip install --no-cache-dir --constraint /source/requirements.lock /source

FROM ${PYTHON_IMAGE}
RUN echo 'secondkey:x:10001:10001::/tmp:/usr/sbin/nologin' >> /etc/passwd \
    && echo 'secondkey:x:10001:' >> /etc/group \
    && install -d -o 10001 -g 10001 -m 0700 /data
COPY --from=build /opt/secondkey /opt/secondkey
ENV PATH=/opt/secondkey/bin:$PATH SECONDKEY_DATA=/data PYTHONUNBUFFERED=1
USER 10001:10001
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["secondkey"]
CMD ["serve", "--host", "0.0.0.0"]
