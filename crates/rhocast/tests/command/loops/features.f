C> fixed n=7 incx=3
      REAL*8 FUNCTION FIXED(N, X, INCX, Y)                              FIX00010
      IMPLICIT REAL*8 (A-H, O-Z)
      PARAMETER (HALF = 0.5D0)
      DIMENSION X(1), Y(N)
      INTRINSIC DMAX1
*     A STATEMENT FUNCTION
      AVG(P, Q) = HALF * (P + Q)
      FIXED = 0
      DO 20 I = 1, N
         DO 10 J = 1, I
            IF (J .EQ. 2) GO TO 10
            Y(I) = AVG(Y(I),
     1                 X(1 + (J - 1) * INCX))  ! THE REST IS A COMMENT
   10    CONTINUE
	 DO 20 K = 1, 2
   20 FIXED = DMAX1(FIXED, Y(I)) + FLOAT(K) / 3.
      RETURN
      END
