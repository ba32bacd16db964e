openapi: 3.1.0
info: {title: Library, version: "1"}
servers:
  - url: http://127.0.0.1:8100
security:
  - token: []
paths:
  /loans/{id}:
    parameters:
      - {name: id, in: path, required: true, schema: {type: integer, minimum: 1}}
    get:
      operationId: get_loan
      summary: Read a loan.
      responses:
        "200":
          description: The loan.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Loan"}
    patch:
      operationId: change_loan
      summary: Change when a loan is due.
      parameters:
        - {name: If-Match, in: header, required: true, schema: {type: string}}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Loan"}
      responses:
        "200": {description: The changed loan.}
        "412": {description: The loan has changed since it was read.}
components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  schemas:
    Loan:
      type: object
      required: [title, due]
      properties:
        title: {type: string, readOnly: true}
        due: {type: string, format: date, description: The last day of the loan.}
