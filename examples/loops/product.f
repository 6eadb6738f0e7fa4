C     C = ALPHA*A'*B + C, WITH LEADING DIMENSIONS, IN FORTRAN 77.
      SUBROUTINE PRODUC(M, N, K, ALPHA, A, LDA, B, LDB, C, LDC)
      IMPLICIT DOUBLE PRECISION (A-H, O-Z)
      DIMENSION A(LDA,*), B(LDB,*),
     &          C(LDC,*)
      DO 20 J = 1, N
         DO 20 I = 1, M
            TOTAL = 0.0D0
            DO 10 L = 1, K
               TOTAL = TOTAL + A(L,I)*B(L,J)
   10       CONTINUE
            C(I,J) = ALPHA*TOTAL + C(I,J)
   20 CONTINUE
      END
